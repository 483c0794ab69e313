// A figure's last few minutes, drawn small beside it.

import { TREND_STEPS } from "./store.js";

/** Or an idle daemon's jitter would fill the picture. */
const LEAST_TOP = 0.2;
/** A busy daemon can miss a reading. */
const BRIDGED_STEPS = 2;

export class Trend {
  #svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  #path = this.#svg.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "path"));

  /** @param {Element} figure */
  constructor(figure) {
    this.#svg.setAttribute("viewBox", `0 -1.05 ${TREND_STEPS - 1} 1.05`);
    this.#svg.setAttribute("preserveAspectRatio", "none");
    this.#svg.ariaHidden = "true";
    figure.append(this.#svg);
  }

  /**
   * A stretch without a value is left blank.
   * @param {Reading[]} readings
   * @param {string} name
   */
  show(readings, name) {
    const first = (readings.at(-1)?.step ?? 0) - TREND_STEPS + 1;
    const points = readings.flatMap(({ step, [name]: value }) =>
      step >= first && typeof value === "number" ? { x: step - first, value } : [],
    );
    const top = Math.max(LEAST_TOP, ...points.map(({ value }) => value));
    const areas = points.map(({ x, value }, index) => {
      const isFirst = !(x - points[index - 1]?.x <= BRIDGED_STEPS);
      const isLast = !(points[index + 1]?.x - x <= BRIDGED_STEPS);
      // Each stretch starts and ends below the picture, so that only its top edge shows.
      return `${isFirst ? `M${x} 1` : ""}L${x} ${-value / top}${isLast ? "V1" : ""}`;
    });
    this.#path.setAttribute("d", areas.join(""));
  }
}
