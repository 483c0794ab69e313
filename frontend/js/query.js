// A question to the history, whose answer is kept up to date. An answer is never left under another question.

import { isTemporary } from "./api.js";

const LEAST_REST_MS = 1000;
const MOST_REST_MS = 30_000;
/** So a page keeps the daemon busy for at most a tenth of the time. */
const REST_FACTOR = 10;

/** @template T */
export class Query {
  /** @type {T | undefined} */
  answer;
  hasFailed = false;
  /** @type {string | undefined} */
  #question;
  /** @type {number | undefined} The history's changes when it was last asked. */
  #changes;
  /** And the connection's reach. */
  #reach = "";
  /** @type {AbortController | undefined} */
  #work;
  #restUntil = 0;
  #job;
  #ask;
  #page;

  /**
   * @param {string} job Its name among the notices.
   * @param {(signal: AbortSignal) => Promise<T>} ask
   * @param {import("./main.js").Page} page
   */
  constructor(job, ask, page) {
    this.#job = job;
    this.#ask = ask;
    this.#page = page;
  }

  /**
   * Call it with every rendering.
   * @param {unknown} question All that the answer depends on.
   */
  follow(question) {
    const [{ state, reach }, { historyChanges }] = [this.#page.connection, this.#page.store];
    if (JSON.stringify(question) !== this.#question) {
      this.stop();
      if (state === "connecting" || state === "locked") return;
      this.#question = JSON.stringify(question);
      this.refresh();
    } else if (state === "live") {
      const hasRested = !this.#work && performance.now() > this.#restUntil;
      // The time that was spent waiting for a lost daemon earns no rest.
      if (reach !== this.#reach || (hasRested && historyChanges !== this.#changes)) this.refresh();
    }
  }

  async refresh() {
    if (this.#question === undefined) return;
    const { store, connection, notices, redraw } = this.#page;
    this.#work?.abort();
    const [{ signal }, began] = [(this.#work = new AbortController()), performance.now()];
    [this.#changes, this.#reach] = [store.historyChanges, connection.reach];
    try {
      const answer = await this.#ask(signal);
      if (signal.aborted) return;
      [this.answer, this.hasFailed] = [answer, false];
      notices.clear(this.#job);
    } catch (error) {
      if (signal.aborted) return;
      this.hasFailed = true;
      if (isTemporary(error)) this.#changes = undefined;
      else this.answer = undefined;
      notices.fail(this.#job, "The history could not be read", error);
    }
    const now = performance.now();
    this.#restUntil = now + Math.min(MOST_REST_MS, Math.max(LEAST_REST_MS, REST_FACTOR * (now - began)));
    this.#work = undefined;
    redraw();
  }

  stop() {
    this.#work?.abort();
    this.#work = this.#question = this.answer = undefined;
    this.hasFailed = false;
    this.#page.notices.clear(this.#job);
  }
}
