// The demo: the daemon analyses it, and this browser plays it alongside.

import { explain, request } from "./api.js";
import { find } from "./dom.js";

const ID = "demo";
const MOST_DRIFT_SECONDS = 0.5;

export class Demo {
  #audio = find(document, "audio#demo", HTMLAudioElement);
  /** Only whoever asked for it hears it. */
  #isWanted = false;
  /** @type {import("./stream.js").Stream | undefined} */
  #heard;
  #store;
  #notices;
  #started;

  /**
   * @param {import("./store.js").Store} store
   * @param {import("./notices.js").Notices} notices
   * @param {(stream: string) => void} started
   */
  constructor(store, notices, started) {
    this.#store = store;
    this.#notices = notices;
    this.#started = started;
  }

  get isOn() {
    return this.#store.open.has(ID);
  }

  async toggle() {
    const wasOn = this.isOn;
    this.#notices.clear();
    try {
      if (wasOn) return void (await request("v1/demo", {}, { method: "DELETE" }));
      this.#audio.src ||= URL.createObjectURL(await (await request("v1/demo")).blob());
      await request("v1/demo", {}, { method: "POST" });
      this.#isWanted = true;
      this.#started(ID);
    } catch (error) {
      this.#notices.report(`The demo did not ${wasOn ? "stop" : "start"}: ${explain(error)}`);
    }
  }

  /** Keeps the sound where the analysis is. */
  follow() {
    const stream = this.#store.open.get(ID);
    if (this.#isWanted && stream) {
      [this.#heard, this.#isWanted] = [stream, false];
      this.#audio.play().catch(() => (this.#heard = undefined));
    }
    if (!this.#heard?.isOpen) return this.#audio.pause();
    if (Math.abs(this.#audio.currentTime - this.#heard.time) > MOST_DRIFT_SECONDS) this.#audio.currentTime = this.#heard.time;
  }
}
