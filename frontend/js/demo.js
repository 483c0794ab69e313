// The demo: the daemon analyses it, and this browser plays it alongside.

import { request } from "./api.js";
import { find } from "./dom.js";

const ID = "demo";
const MOST_DRIFT_SECONDS = 0.5;

export class Demo {
  #audio = find(document, "audio#demo", HTMLAudioElement);
  /** Only whoever asked for it hears it. */
  #isWanted = false;
  /** @type {string | undefined} The identity of the stream that is played aloud. */
  #heard;
  #heardTime = 0;
  #page;
  #started;

  /**
   * @param {import("./main.js").Page} page
   * @param {(stream: string) => void} started
   */
  constructor(page, started) {
    this.#page = page;
    this.#started = started;
  }

  get isOn() {
    return Boolean(this.#stream);
  }

  toggle() {
    const { notices } = this.#page;
    if (this.isOn) {
      this.#silence();
      return notices.attempt("demo", "The demo did not stop", () => request("v1/demo", {}, { method: "DELETE" }));
    }
    notices.clear("microphone");
    return notices.attempt("demo", "The demo did not start", async () => {
      this.#audio.src ||= URL.createObjectURL(await (await request("v1/demo")).blob());
      await request("v1/demo", {}, { method: "POST" });
      this.#isWanted = true;
      this.#started(ID);
    });
  }

  /** Keeps the sound where the analysis is. */
  follow() {
    const stream = this.#stream;
    if (this.#isWanted && stream) {
      [this.#heard, this.#heardTime, this.#isWanted] = [stream.identity, -1, false];
      this.#audio.play().catch(() => (this.#heard = undefined));
    }
    if (!this.#heard) return;
    if (stream?.identity !== this.#heard) return this.#silence();
    if (stream.time === this.#heardTime) return; // To seek back to a time that stands still would loop the sound.
    this.#heardTime = stream.time;
    if (Math.abs(this.#audio.currentTime - stream.time) > MOST_DRIFT_SECONDS) this.#audio.currentTime = stream.time;
  }

  get #stream() {
    return this.#page.connection.state === "live" ? this.#page.store.getOpen(ID) : undefined;
  }

  #silence() {
    [this.#heard, this.#isWanted] = [undefined, false];
    this.#audio.pause();
  }
}
