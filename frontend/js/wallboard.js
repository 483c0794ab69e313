// Every stream at a glance, with the daemon's load and faults.

import { clone, fill, find, syncChildren } from "./dom.js";
import { brief, clock, percent, timeOfDay } from "./labels.js";
import { historyOf, liveOf } from "./links.js";
import { Trend } from "./trend.js";
import { routingVerdict, showVerdict } from "./verdict.js";

/** @typedef {import("./stream.js").Stream} Stream */

/** @type {Record<string, (value: number) => string>} How each figure is written. */
const FIGURES = {
  open: String,
  median: brief,
  cpu: percent,
  look: (seconds) => `${Math.round(1000 * seconds)} ms`,
  skipped: (count) => count.toLocaleString("en"),
};

export class WallboardView {
  root = find(document, "[data-view=wallboard]");
  frameMs = 250;
  #trends = new Map(
    Object.keys(FIGURES).map((name) => [name, new Trend(find(this.root, `dd:has([data-field=${name}])`))]),
  );
  #store;

  /** @param {import("./main.js").Page} page */
  constructor({ store }) {
    this.#store = store;
  }

  render() {
    const { open, recent, faults } = this.#store;
    this.#showFigures();
    syncChildren(
      find(this.root, ".tiles"),
      open.filter((stream) => stream.is_call).map((stream) => [stream.id, stream]),
      () => clone("tile"),
      showTile,
    );
    syncChildren(
      find(this.root, ".recent"),
      recent
        .filter((stream) => stream.is_call)
        .map((stream) => [this.#isLatest(stream) ? stream.id : stream.identity, stream]),
      () => clone("recent"),
      (row, stream) => showRecent(row, stream, this.#isLatest(stream)),
    );
    syncChildren(
      find(this.root, ".faults"),
      faults.map((fault) => [`${fault.stream}/${fault.code}`, fault]),
      () => clone("fault"),
      (item, { stream, at, message }) => fill(item, { name: stream, when: timeOfDay(at), message }),
    );
  }

  /** @param {Stream} stream Of those with its id. */
  #isLatest(stream) {
    return this.#store.get(stream.id) === stream;
  }

  #showFigures() {
    const { readings, figures } = this.#store;
    for (const [name, write] of Object.entries(FIGURES)) {
      const value = name in figures ? figures[name] : readings.at(-1)?.[name];
      fill(find(this.root, ".figures"), { [name]: typeof value === "number" ? write(value) : "–" });
      this.#trends.get(name)?.show(readings, name);
    }
  }
}

/**
 * @param {HTMLElement} tile
 * @param {Stream} stream
 */
function showTile(tile, stream) {
  const { id, decision } = stream;
  const verdict = routingVerdict(stream);
  showVerdict(tile, verdict);
  fill(tile, {
    name: id,
    length: clock(stream.time),
    detail: verdict.detail ?? "",
    route: decision?.route ? `→ ${decision.route}` : stream.start.source,
    decided: whenDecided(stream),
    caller: stream.start.metadata.caller ?? "",
    line: stream.start.line ?? "",
  });
  if (!tile.title) Object.assign(tile, { title: id, href: liveOf(id) });
}

/**
 * @param {HTMLElement} row
 * @param {Stream} stream
 * @param {boolean} isLatest Or else only the history can show it.
 */
function showRecent(row, stream, isLatest) {
  showVerdict(row, routingVerdict(stream));
  fill(row, {
    name: stream.id,
    line: stream.start.line ?? "",
    route: stream.decision?.route ?? "–",
    decided: whenDecided(stream) || "–",
    length: clock(stream.time),
    ended: stream.end ? timeOfDay(stream.end.at) : "",
  });
  find(row, "a", HTMLAnchorElement).href = isLatest ? liveOf(stream.id) : historyOf(stream.id);
}

/**
 * Of the decision that is shown, which need not be the first.
 * @param {Stream} stream
 */
function whenDecided({ decision, wait_seconds: wait }) {
  if (!decision) return "";
  return wait === null ? `changed at ${clock(decision.time)}` : `in ${brief(wait)}`;
}
