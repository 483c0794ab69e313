// How a past call's languages rose and fell. A probability holds until the next look, so the lines are steps.

import { colourOf, isDashed } from "./colours.js";
import { clone, fill, find } from "./dom.js";
import { brief, clock, nameOf } from "./labels.js";

const NOTABLE = 0.1;
const TICKS = 4;
/** What follows the last decision by more would squeeze the part that explains it. */
const SECONDS_AFTER = 10;

export class ProbabilityChart {
  #root;
  #svg;
  #seconds = 1;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    this.#svg = find(root, "svg", SVGSVGElement);
  }

  /** @param {StreamEvent[]} events */
  show(events) {
    const updates = events.flatMap((event) => (event.type === "update" ? event : []));
    const decisions = events.flatMap((event) => (event.type === "decision" ? event : []));
    const last = events.at(-1)?.time ?? 0;
    this.#seconds = Math.max(1, Math.min(last, (decisions.at(-1)?.time ?? last) + SECONDS_AFTER));
    const looks = [...updates, ...decisions]
      .filter(({ time }) => time <= this.#seconds)
      .sort((one, other) => one.seq - other.seq);
    const shares = looks.flatMap(({ results }) => Object.entries(results.language?.probs ?? {}));
    const languages = [...new Set(shares.flatMap(([code, share]) => (share >= NOTABLE ? code : [])))];

    this.#svg.replaceChildren(
      ...languages.map((code) => {
        const steps = looks.map(({ time, results }) => `H${this.#x(time)}V${1 - (results.language?.probs[code] ?? 0)}`);
        return line(
          `M${this.#x(looks[0].time)} 1${steps.join("")}H${this.#x(last)}`,
          code,
          isDashed("language", code) ? "shared" : "",
        );
      }),
      ...decisions.map(({ time, language }) => line(`M${this.#x(time)} 0V1`, language ?? "other", "decision")),
    );
    this.#svg.ariaLabel = `Probabilities over time: ${languages.map((code) => nameOf("language", code)).join(", ") || "none"}`;
    find(this.#root, ".legend").replaceChildren(...languages.map(legendEntry));
    const times = Array.from({ length: TICKS + 1 }, (_, tick) => (this.#seconds * tick) / TICKS);
    const write = this.#seconds < 60 ? brief : clock;
    find(this.#root, ".times").replaceChildren(
      ...times.map((time) => Object.assign(document.createElement("span"), { textContent: write(time) })),
    );
    this.moveCursor(0);
  }

  /** @param {number} seconds */
  moveCursor(seconds) {
    const cursor = find(this.#root, ".cursor");
    cursor.hidden = !seconds;
    cursor.style.left = `${100 * this.#x(seconds)}%`;
  }

  /** @param {number} seconds */
  #x(seconds) {
    return Math.min(1, seconds / this.#seconds);
  }
}

/**
 * @param {string} outline
 * @param {string} language
 * @param {string} kind
 */
function line(outline, language, kind) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  path.setAttribute("d", outline);
  path.setAttribute("class", kind);
  path.style.stroke = colourOf("language", language);
  return path;
}

/** @param {string} code */
function legendEntry(code) {
  const entry = clone("legend");
  fill(entry, { name: nameOf("language", code) });
  entry.style.setProperty("--colour", colourOf("language", code));
  entry.classList.toggle("shared", isDashed("language", code));
  return entry;
}
