// How hard the daemon is working, from its Prometheus metrics.

import { poll } from "./api.js";
import { percent } from "./labels.js";

const EVERY_MS = 2000;

export class Load {
  figures = { cpu: "–", look: "–", skipped: "–" };
  /** @type {Record<string, number>} */
  #previous = {};
  #dueAt = 0;

  /** Call it as often as you like. */
  async refresh() {
    if (performance.now() < this.#dueAt) return;
    this.#dueAt = Infinity;
    try {
      this.#read(await (await poll("metrics")).text());
    } catch {
      this.figures = { cpu: "–", look: "–", skipped: "–" };
    }
    this.#dueAt = performance.now() + EVERY_MS;
  }

  /** @param {string} text */
  #read(text) {
    /** @type {Record<string, number>} */
    const now = { seconds: performance.now() / 1000 };
    for (const [, name, value] of text.matchAll(/^(\w+) (\S+)$/gm)) now[name] = Number(value);
    /** @param {string} name */
    const growth = (name) => now[name] - this.#previous[name];
    const cpu = growth("process_cpu_seconds_total") / growth("seconds");
    const looks = growth("earmark_look_seconds_count");
    this.figures = {
      cpu: cpu >= 0 ? percent(cpu) : "–",
      look: looks > 0 ? `${Math.round((1000 * growth("earmark_look_seconds_sum")) / looks)} ms` : this.figures.look,
      skipped: now.earmark_looks_skipped_total.toLocaleString("en"),
    };
    this.#previous = now;
  }
}
