// The service's report: calls by day, line, language and route, and how well they agree with their labels.

import { request, save } from "./api.js";
import { clone, fill, find, setText, syncChildren } from "./dom.js";
import { Filters } from "./filters.js";
import { brief, nameOf, PARTIAL, percent } from "./labels.js";
import { Query } from "./query.js";

/** @typedef {{head: string[], rows: {cells: string[], calls: number}[]}} Table */

const NO_LINE = "(none)";
/** The daemon's `since` for the default period, and for all time. The others go to it as they are. */
const PERIODS = new Map([
  ["", "7d"],
  ["all", ""],
]);

export class ReportView {
  root = find(document, "[data-view=report]");
  frameMs = 250;
  #filters = new Filters(find(this.root, "form", HTMLFormElement), () => this.#query.refresh());
  /** @type {CallReport | undefined} */
  #drawn;
  /** @type {Query<CallReport>} */
  #query;
  #page;

  /** @param {import("./main.js").Page} page */
  constructor(page) {
    this.#page = page;
    this.#query = new Query("report", async (signal) => (await this.#ask("json", signal)).json(), page);
    find(this.root, ".save").onclick = () =>
      page.notices.attempt("saving report", "The report was not saved", async () =>
        save(await (await this.#ask("html")).blob(), "calls.html"),
      );
  }

  /** @param {import("./links.js").Address} address */
  render({ filters }) {
    this.#filters.show(filters);
    this.#query.follow(this.#filters.values);
    const report = this.#query.answer;
    const lines = [...this.#page.connection.status.lines, ...Object.keys(report?.lines ?? {})];
    this.#filters.offer(
      "line",
      lines
        .filter((line) => line !== NO_LINE)
        .sort()
        .map((line) => [line, line]),
    );
    if (report !== this.#drawn) this.#draw((this.#drawn = report));
  }

  leave() {
    this.#filters.leave();
    this.#query.stop();
    this.#page.notices.clear("saving report");
  }

  /**
   * @param {string} format
   * @param {AbortSignal} [signal]
   */
  #ask(format, signal) {
    const { period = "", line = "" } = this.#filters.values;
    return request("v1/calls/report", { since: PERIODS.get(period) ?? period, line, format }, { signal });
  }

  /** @param {CallReport} [report] */
  #draw(report) {
    const { calls = 0, undecided = 0, mean_wait_seconds: wait = null, accuracy } = report?.all ?? {};
    const interval =
      accuracy && `of ${count(accuracy.calls)}; 95% interval ${accuracy.interval.map(percent).join(" to ")}`;
    fill(this.root, {
      missing: report?.partial ? PARTIAL : "",
      total: report ? count(calls) : "–",
      unsure: calls ? percent(undecided) : "–",
      waited: calls ? brief(wait) : "–",
      agreement: accuracy ? percent(accuracy.agreement) : "–",
      interval: report ? (interval ?? "No call has a label.") : "",
    });
    const filled = report ? tablesOf(report).filter(({ rows }) => rows.length) : [];
    syncChildren(
      find(this.root, ".tables"),
      filled.map((table) => [table.head[0], table]),
      () => clone("report-table"),
      showTable,
    );
  }
}

/**
 * @param {CallReport} report
 * @returns {Table[]}
 */
function tablesOf(report) {
  /** @type {(title: string, groups: Record<string, Group>, name?: (key: string) => string) => Table} */
  const grouped = (title, groups, name = String) => ({
    head: [title, "Calls", "Undecided", "Mean wait", "Agreement"],
    rows: Object.entries(groups).map(([key, { calls, undecided, mean_wait_seconds: wait, accuracy }]) => ({
      calls,
      cells: [name(key), count(calls), percent(undecided), brief(wait), accuracy ? percent(accuracy.agreement) : "–"],
    })),
  });
  return [
    grouped("Language", report.languages, languageName),
    grouped("Route", report.routes),
    grouped("Line", report.lines),
    {
      head: ["Language not on offer", "Asked for", "Seemed spoken"],
      rows: Object.entries(report.other_languages).map(([code, { asked, heard }]) => ({
        calls: asked + heard,
        cells: [languageName(code), count(asked), count(heard)],
      })),
    },
    {
      head: ["Label, and decision", "Calls"],
      rows: report.confusions.map(({ label, language, calls }) => ({
        calls,
        cells: [`${languageName(label)}, as ${languageName(language)}`, count(calls)],
      })),
    },
    grouped("Day, in UTC", Object.fromEntries(Object.entries(report.days).reverse())),
  ];
}

/**
 * @param {HTMLElement} panel
 * @param {Table} table
 */
function showTable(panel, { head, rows }) {
  const most = Math.max(...rows.map(({ calls }) => calls));
  panel.ariaLabel = `Calls by ${head[0].toLowerCase()}`;
  find(panel, "thead").replaceChildren(rowOf("th", head));
  find(panel, "tbody").replaceChildren(
    ...rows.map(({ cells, calls }) => {
      const row = rowOf("td", cells);
      row.style.setProperty("--share", String(calls / most));
      return row;
    }),
  );
}

/**
 * @param {"th" | "td"} tag
 * @param {string[]} texts
 */
function rowOf(tag, texts) {
  const row = document.createElement("tr");
  for (const [index, text] of texts.entries()) {
    setText(
      row.appendChild(Object.assign(document.createElement(tag), { className: index ? "number" : "text" })),
      text,
    );
  }
  return row;
}

/** @param {number} calls */
function count(calls) {
  return calls.toLocaleString("en");
}

/** @param {string} code */
function languageName(code) {
  return code === "none" ? "Undecided" : nameOf("language", code);
}
