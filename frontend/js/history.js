// Past calls: a search, its figures, and one call under review.

import { request, save } from "./api.js";
import { CallView } from "./call.js";
import { clone, fill, find, syncChildren } from "./dom.js";
import { Filters } from "./filters.js";
import { brief, dayAndTime, languagesByName, nameOf, PARTIAL } from "./labels.js";
import { amend, here, linkTo } from "./links.js";
import { Query } from "./query.js";
import { Review } from "./review.js";
import { showSummary } from "./summary.js";
import { decisionVerdict, showVerdict } from "./verdict.js";

/** @typedef {{calls: Call[], next: string | null, partial?: boolean}} Calls */

const CALLS_A_STEP = 50;
const MOST_A_REQUEST = 1000;
const STEPS = new Map([
  ["j", 1],
  ["k", -1],
]);

export class HistoryView {
  root = find(document, "[data-view=history]");
  frameMs = 250;
  #rows = find(this.root, ".calls");
  #filters = new Filters(find(this.root, "form", HTMLFormElement), () => this.#refresh());
  #wanted = CALLS_A_STEP;
  /** The key of the open call. */
  #key = "";
  /** Whether to open the first call once the list has come. */
  #opensFirst = false;
  /** @type {unknown[]} What the list and the figures were last drawn from. */
  #drawn = [];
  #list;
  #summary;
  #call;
  #review;
  #page;

  /** @param {import("./main.js").Page} page */
  constructor(page) {
    this.#page = page;
    this.#list = new Query("history list", (signal) => this.#readCalls(signal), page);
    this.#summary = new Query("history summary", (signal) => this.#readSummary(signal), page);
    this.#review = new Review(find(this.root, ".undo"), page, (key, isUndone) => this.#noticeLabel(key, isUndone));
    this.#call = new CallView(find(this.root, ".call"), page, this.#review, (key) => this.#noticeErasure(key));
    find(this.root, "[name=review]", HTMLInputElement).onclick = () => (this.#opensFirst = !this.#isQueue);
    find(this.root, ".more").onclick = () => this.#showMore();
    find(this.root, ".export").onclick = () => this.#export();
    find(this.root, "details", HTMLDetailsElement).open = matchMedia("(width >= 900px)").matches;
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  /** @param {import("./links.js").Address} address Its argument is a call's key. */
  render({ argument: key, filters }) {
    const [before, closed] = [this.#filters.values, !key && this.#key];
    this.#filters.show(filters);
    if (this.#filters.values !== before) this.#wanted = CALLS_A_STEP;
    this.#key = key;
    this.root.classList.toggle("reviewing", Boolean(key));
    this.#list.follow(this.#search);
    // The figures are hidden behind an open call.
    if (key) this.#summary.stop();
    else this.#summary.follow(this.#wholeSearch);
    this.#call.render(key);
    this.#review.render();
    this.#draw(filters);
    if (closed)
      this.#rows
        .querySelector(`[data-key="${CSS.escape(closed)}"]`)
        ?.querySelector("a")
        ?.focus();
    if (this.#opensFirst && this.#isQueue && this.#list.answer) {
      this.#opensFirst = false;
      amend({ argument: this.#calls[0]?.key });
    }
  }

  leave() {
    for (const part of [this.#filters, this.#call, this.#review]) part.leave();
    for (const query of [this.#list, this.#summary]) query.stop();
    this.#key = "";
    this.#page.notices.clear("history");
  }

  get #calls() {
    return this.#list.answer?.calls ?? [];
  }

  get #isQueue() {
    return "review" in this.#filters.values;
  }

  /** @returns {Record<string, string>} The filters as the daemon takes them. A day without a time is all of that day. */
  get #search() {
    const { from, from_time: fromTime = "00:00", to, to_time: toTime, ...search } = this.#filters.values;
    if (from) search.since = new Date(`${from}T${fromTime}`).toISOString();
    if (to) search.until = new Date(`${to}T${toTime ?? "24:00"}`).toISOString();
    return search;
  }

  /** For the figures and the export, which take in the calls that have left the review queue. */
  get #wholeSearch() {
    const { review, ...search } = this.#search;
    return search;
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<Calls>}
   */
  async #readCalls(signal) {
    /** @type {Calls} */
    const all = { calls: [], next: "" };
    while (all.next !== null && all.calls.length < this.#wanted) {
      const limit = Math.min(this.#wanted - all.calls.length, MOST_A_REQUEST);
      /** @type {Calls} */
      const part = await (await request("v1/calls", { ...this.#search, limit, cursor: all.next }, { signal })).json();
      Object.assign(all, part, { calls: [...all.calls, ...part.calls] });
    }
    return all;
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<Summary>}
   */
  async #readSummary(signal) {
    const search = { ...this.#wholeSearch, utc_offset: -new Date().getTimezoneOffset() };
    return (await request("v1/calls/summary", search, { signal })).json();
  }

  #refresh() {
    return Promise.all([this.#list, this.#summary, this.#call, this.#review].map((part) => part.refresh()));
  }

  #showMore() {
    this.#wanted = this.#calls.length + CALLS_A_STEP;
    return this.#list.refresh();
  }

  #export() {
    return this.#page.notices.attempt("history export", "The calls were not exported", async () => {
      save(await (await request("v1/calls", { ...this.#wholeSearch, format: "csv" })).blob(), "calls.csv");
    });
  }

  /** @param {URLSearchParams} filters */
  #draw(filters) {
    const [{ answer: list, hasFailed }, { answer: summary }] = [this.#list, this.#summary];
    const { status } = this.#page.connection;
    const sources = [list, hasFailed, summary, location.hash, JSON.stringify([status.lines, status.routes])];
    if (sources.every((source, index) => source === this.#drawn[index])) return;
    this.#drawn = sources;

    const named = (/** @type {(string | null)[]} */ names) =>
      names
        .flatMap((name) => name ?? [])
        .sort()
        .map((name) => /** @type {const} */ ([name, name]));
    this.#filters.offer("language", [["none", "Undecided"], ["other", "Other"], ...languagesByName()]);
    this.#filters.offer("line", named([...status.lines, ...this.#calls.map(({ line }) => line)]));
    const seen = [...Object.keys(summary?.routes ?? {}), ...this.#calls.map(({ route }) => route)];
    this.#filters.offer("route", named([...status.routes, ...seen]));

    showSummary(find(this.root, ".summary"), summary);
    fill(this.root, { partial: list?.partial ? PARTIAL : "" });
    find(this.root, ".more").hidden = !list?.next;
    this.#rows.dataset.empty = list ? "No call was found." : hasFailed ? "The calls could not be read." : "Searching…";
    syncChildren(
      this.#rows,
      this.#calls.map((call) => [call.key, call]),
      () => clone("past-call"),
      (row, call) => {
        showRow(row, call);
        find(row, "a", HTMLAnchorElement).href = linkTo({ view: "history", argument: call.key, filters });
        row.ariaCurrent = call.key === this.#key ? "true" : null;
      },
    );
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key, target, ctrlKey, metaKey, altKey, repeat } = event;
    const isIn = (/** @type {string} */ selector) => target instanceof Element && target.closest(selector);
    if (this.root.hidden || isIn("dialog") || ctrlKey || metaKey || altKey) return;
    const step = STEPS.get(key);
    if (key === "Escape" && this.#key) amend({ argument: "" });
    else if (isIn("input:not([type=checkbox]), select")) return;
    else if (step) this.#step(step);
    else if (repeat) return;
    else if (key === "u") this.#review.undo();
    else if (!this.#call.press(key)) return;
    event.preventDefault();
  }

  /** @param {number} by */
  async #step(by) {
    const index = this.#calls.findIndex(({ key }) => key === this.#key) + by;
    if (index >= this.#calls.length && this.#list.answer?.next) await this.#showMore();
    if (this.#calls[index]) amend({ argument: this.#calls[index].key });
  }

  /**
   * @param {string} key
   * @param {boolean} isUndone
   */
  async #noticeLabel(key, isUndone) {
    const index = this.#calls.findIndex((call) => call.key === key);
    await this.#refresh();
    if (here().view !== "history") return;
    const hasLeftQueue = this.#isQueue && !this.#calls.some((call) => call.key === key);
    if (isUndone) amend({ argument: key });
    else if (hasLeftQueue && key === this.#key) {
      this.#review.moveOn();
      amend({ argument: (this.#calls[index] ?? this.#calls[0])?.key });
    }
  }

  /** @param {string} key */
  #noticeErasure(key) {
    if (key === this.#key) amend({ argument: "" });
    this.#refresh();
  }
}

/**
 * @param {HTMLElement} row
 * @param {Call} call
 */
function showRow(row, call) {
  showVerdict(row, decisionVerdict(call));
  fill(row, {
    when: dayAndTime(call.started_at),
    name: call.stream,
    caller: call.caller ?? "",
    line: call.line ?? "",
    route: call.route ?? "–",
    wait: brief(call.wait_seconds),
    label: call.label ? nameOf("language", call.label) : "",
  });
  row.classList.toggle("corrected", Boolean(call.label) && call.label !== call.language);
}
