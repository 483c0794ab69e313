// A figure's last few minutes, drawn small beside it.

/** Or an idle daemon's jitter would fill the picture. */
const LEAST_TOP = 0.2;
const POINTS = 90;
const STEP_MS = 2000;
/** An idle page is drawn about once a step, and so can miss one. */
const BRIDGED_STEPS = 2;

export class Trend {
  #svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  #path = this.#svg.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "path"));
  /** @type {{step: number, value: number}[]} */
  #points = [];

  /** @param {Element} figure */
  constructor(figure) {
    this.#svg.setAttribute("viewBox", `0 -1.05 ${POINTS - 1} 1.05`);
    this.#svg.setAttribute("preserveAspectRatio", "none");
    this.#svg.ariaHidden = "true";
    figure.append(this.#svg);
  }

  /**
   * Call it as often as you like. A stretch without a value is left blank.
   * @param {number | undefined} value
   */
  add(value) {
    const now = Math.floor(performance.now() / STEP_MS);
    if (this.#points.at(-1)?.step === now) return;
    this.#points = this.#points.filter(({ step }) => step > now - POINTS);
    if (value !== undefined) this.#points.push({ step: now, value });

    const top = Math.max(LEAST_TOP, ...this.#points.map((point) => point.value));
    const areas = this.#points.map(({ step, value }, index) => {
      const x = step - now + POINTS - 1;
      const isFirst = !(step - this.#points[index - 1]?.step <= BRIDGED_STEPS);
      const isLast = !(this.#points[index + 1]?.step - step <= BRIDGED_STEPS);
      // Each stretch starts and ends below the picture, so that only its top edge shows.
      return `${isFirst ? `M${x} 1` : ""}L${x} ${-value / top}${isLast ? "V1" : ""}`;
    });
    this.#path.setAttribute("d", areas.join(""));
  }
}
