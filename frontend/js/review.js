// Gives calls their labels, one at a time, and takes back the latest.

import { Refusal, request } from "./api.js";
import { fill, find } from "./dom.js";
import { nameOf } from "./labels.js";
import { Query } from "./query.js";
import { TabStorage } from "./tab-storage.js";

/**
 * It names its call by the key alone, which says nothing once the call is erased.
 * @typedef {{key: string, before: string | null, label: string | null}} Labelling
 */

/** Longer than a double tap, and shorter than it takes to hear a word. */
const PAUSE_MS = 700;
const NOT_FOUND = 404;

/** @param {string} key */
export function pathOf(key) {
  return `v1/calls/${encodeURIComponent(key.replaceAll(".", "_"))}`;
}

/**
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {Promise<CallDetails | null>} Null if it is not in the history.
 */
export async function readCall(key, signal) {
  try {
    return await (await request(pathOf(key), {}, { signal })).json();
  } catch (error) {
    if (error instanceof Refusal && error.status === NOT_FOUND) return null;
    throw error;
  }
}

export class Review {
  /** @type {TabStorage<Labelling[]>} */
  #kept = new TabStorage("labels");
  #given = this.#kept.get() ?? [];
  #isSaving = false;
  #isMovingOn = false;
  #pausedUntil = 0;
  /** The call of the latest label, as it is now. */
  #latest;
  #root;
  #page;
  #saved;

  /**
   * @param {HTMLElement} root Tells of the latest label.
   * @param {import("./main.js").Page} page
   * @param {(key: string, isUndone: boolean) => Promise<void>} saved
   */
  constructor(root, page, saved) {
    this.#root = root;
    this.#page = page;
    this.#saved = saved;
    this.#latest = new Query("history undo", (signal) => readCall(this.#given.at(-1)?.key ?? "", signal), page);
    find(root, "button").onclick = () => this.undo();
  }

  /** No label is taken while one is being saved, or just after the queue has moved on. */
  get isReady() {
    return !this.#isSaving && performance.now() > this.#pausedUntil;
  }

  /** A label can no longer be taken back once its call is gone, or somebody else has changed it. */
  render() {
    if (this.#isSaving) return;
    const latest = this.#given.at(-1);
    if (!latest) {
      this.#root.hidden = true;
      fill(this.#root, { latest: "" });
      return this.#latest.stop();
    }
    this.#latest.follow(latest);
    const call = this.#latest.answer;
    if (call === undefined) return;
    if (call?.label !== latest.label) return this.#keep(this.#given.filter(({ key }) => key !== latest.key));
    this.#root.hidden = false;
    fill(this.#root, {
      latest: call.label
        ? `You labelled ${call.stream} as ${nameOf("language", call.label)}.`
        : `You took the label off ${call.stream}.`,
    });
  }

  refresh() {
    return this.#latest.refresh();
  }

  moveOn() {
    this.#isMovingOn = true;
  }

  /** Another call has come on show. */
  noticeCall() {
    if (this.#isMovingOn) this.#pausedUntil = performance.now() + PAUSE_MS;
    this.#isMovingOn = false;
  }

  /**
   * @param {Call} call
   * @param {string | null} label
   */
  label({ key, stream, label: before }, label) {
    if (!this.isReady || label === before) return;
    this.#save(key, label, [...this.#given, { key, before, label }], `The label of ${stream} was not saved`);
  }

  undo() {
    const latest = this.#given.at(-1);
    if (!latest || this.#isSaving) return;
    this.#save(latest.key, latest.before, this.#given.slice(0, -1), "Your last label was not taken back");
  }

  leave() {
    this.#keep([]);
    this.render();
  }

  /**
   * @param {string} key
   * @param {string | null} language
   * @param {Labelling[]} given What has been given, once this is saved.
   * @param {string} failure
   */
  async #save(key, language, given, failure) {
    const isUndone = given.length < this.#given.length;
    this.#isSaving = true;
    this.#latest.stop();
    await this.#page.notices.attempt("history label", failure, async () => {
      await request(`${pathOf(key)}/label`, {}, { method: "PUT", body: JSON.stringify({ language }) });
      this.#keep(given);
      await this.#saved(key, isUndone);
    });
    this.#isSaving = false;
    this.#page.redraw();
  }

  /** @param {Labelling[]} given */
  #keep(given) {
    this.#kept.set((this.#given = given));
    this.#page.redraw();
  }
}
