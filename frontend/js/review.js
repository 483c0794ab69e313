// Gives calls their labels, one at a time, and takes back the latest.

import { request } from "./api.js";
import { fill, find } from "./dom.js";
import { nameOf } from "./labels.js";

/** @typedef {{call: Call, label: string | null}} Labelling A call as it was, and the label that it was given. */

/** Longer than a double tap, and shorter than it takes to hear a word. */
const PAUSE_MS = 700;

/** @param {string} key */
export function pathOf(key) {
  return `v1/calls/${encodeURIComponent(key.replaceAll(".", "_"))}`;
}

export class Review {
  /** @type {Labelling[]} */
  #given = [];
  #isSaving = false;
  #isMovingOn = false;
  #pausedUntil = 0;
  #root;
  #notices;
  #saved;

  /**
   * @param {HTMLElement} root Tells of the latest label.
   * @param {import("./notices.js").Notices} notices
   * @param {(key: string, isUndone: boolean) => Promise<void>} saved
   */
  constructor(root, notices, saved) {
    this.#root = root;
    this.#notices = notices;
    this.#saved = saved;
    find(root, "button").onclick = () => this.undo();
  }

  /** No label is taken while one is being saved, or just after the queue has moved on. */
  get isReady() {
    return !this.#isSaving && performance.now() > this.#pausedUntil;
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
  label(call, label) {
    if (this.isReady && label !== call.label) this.#save(call, label, [...this.#given, { call, label }]);
  }

  undo() {
    const { call } = this.#given.at(-1) ?? {};
    if (call && !this.#isSaving) this.#save(call, call.label, this.#given.slice(0, -1));
  }

  /** @param {string} key Of a call that was erased. */
  forget(key) {
    this.#show(this.#given.filter(({ call }) => call.key !== key));
  }

  leave() {
    this.#show([]);
  }

  /**
   * @param {Call} call
   * @param {string | null} language
   * @param {Labelling[]} given What has been given, once this is saved.
   */
  async #save(call, language, given) {
    this.#isSaving = true;
    await this.#notices.attempt("history label", `The label of ${call.stream} was not saved`, async () => {
      await request(`${pathOf(call.key)}/label`, {}, { method: "PUT", body: JSON.stringify({ language }) });
      await this.#saved(call.key, given.length < this.#given.length);
      this.#show(given);
    });
    this.#isSaving = false;
  }

  /** @param {Labelling[]} given */
  #show(given) {
    const { call, label } = (this.#given = given).at(-1) ?? {};
    this.#root.hidden = !call;
    const latest = label
      ? `You labelled ${call?.stream} as ${nameOf("language", label)}.`
      : `You took the label off ${call?.stream}.`;
    fill(this.#root, { latest: call ? latest : "" });
  }
}
