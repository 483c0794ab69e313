// How hard the daemon is working, from its Prometheus metrics.

import { poll } from "./api.js";

const EVERY_MS = 2000;

export class Load {
  /** @type {{cpu?: number, look?: number, skipped?: number}} A share of one core, seconds, and a count. */
  figures = {};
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
      this.figures = {};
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
    const cpu = (growth("process_cpu_seconds_total") + growth("earmark_worker_cpu_seconds_total")) / growth("seconds");
    const looks = growth("earmark_look_seconds_count");
    this.figures = {
      cpu: cpu >= 0 ? cpu : undefined,
      look: looks > 0 ? growth("earmark_look_seconds_sum") / looks : this.figures.look,
      skipped: now.earmark_looks_skipped_total,
    };
    this.#previous = now;
  }
}
