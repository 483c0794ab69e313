// Every stream at a glance, with the daemon's load and faults.

import { clone, fill, find, syncChildren } from "./dom.js";
import { brief, clock, timeOfDay } from "./labels.js";
import { linkTo } from "./live.js";
import { Load } from "./load.js";
import { routingVerdict, showVerdict } from "./verdict.js";

/** @typedef {import("./stream.js").Stream} Stream */

export class WallboardView {
  root = find(document, "[data-view=wallboard]");
  frameMs = 250;
  #load = new Load();
  #store;

  /** @param {import("./store.js").Store} store */
  constructor(store) {
    this.#store = store;
  }

  render() {
    const { open, recent, faults } = this.#store;
    this.#load.refresh();
    const waits = [...open.values(), ...recent].flatMap(({ secondsToDecide }) => secondsToDecide ?? []);
    fill(find(this.root, ".figures"), { open: String(open.size), median: brief(median(waits)), ...this.#load.figures });
    syncChildren(find(this.root, ".tiles"), open, () => clone("tile"), showTile);
    syncChildren(
      find(this.root, ".recent"),
      recent.map((stream) => [stream.id, stream]),
      () => clone("recent"),
      showRecent,
    );
    syncChildren(
      find(this.root, ".faults"),
      faults.map((fault) => [`${fault.stream}/${fault.code}`, fault]),
      () => clone("fault"),
      (item, { stream, at, message }) => fill(item, { name: stream, when: timeOfDay(at), message }),
    );
  }
}

/**
 * @param {HTMLElement} tile
 * @param {Stream} stream
 */
function showTile(tile, stream) {
  const { id, decision, secondsToDecide } = stream;
  const verdict = routingVerdict(stream);
  showVerdict(tile, verdict);
  fill(tile, {
    name: id,
    length: clock(stream.time),
    detail: verdict.detail ?? "",
    route: decision?.route ? `→ ${decision.route}` : stream.start.source,
    decided: secondsToDecide === undefined ? "" : `in ${brief(secondsToDecide)}`,
  });
  if (!tile.title) Object.assign(tile, { title: id, href: linkTo(id) });
}

/**
 * @param {HTMLElement} row
 * @param {Stream} stream
 */
function showRecent(row, stream) {
  showVerdict(row, routingVerdict(stream));
  fill(row, {
    name: stream.id,
    route: stream.decision?.route ?? "–",
    decided: brief(stream.secondsToDecide),
    length: clock(stream.time),
    ended: stream.end ? timeOfDay(stream.end.at) : "lost",
  });
  find(row, "a", HTMLAnchorElement).href ||= linkTo(stream.id);
}

/** @param {number[]} values */
function median(values) {
  const sorted = [...values].sort((one, other) => one - other);
  const middle = (sorted.length - 1) / 2;
  return sorted.length ? (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2 : undefined;
}
