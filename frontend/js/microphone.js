// The browser's microphone, sent to the daemon at the rate that it is captured at.

import { openSocket, request } from "./api.js";

const MOST_UNSENT_SECONDS = 10;
/** These are tuned for human listeners, and take away some of what the models hear. */
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false };
const ENDING_FAULTS = ["stalled", "stream-failed", "worker-died"];
const CAUSES = new Map([
  ["NotAllowedError", "permission was refused. Allow it in the browser's settings for this site"],
  ["SecurityError", "this browser has microphones turned off"],
  ["NotFoundError", "the browser found none"],
  ["NotReadableError", "it could not be opened. Another program may be using it"],
]);

export class Microphone {
  /** The id of its latest stream. */
  stream = "";
  /** @type {AbortController | undefined} */
  #session;
  #page;

  /** @param {import("./main.js").Page} page */
  constructor(page) {
    this.#page = page;
  }

  get isOn() {
    return Boolean(this.#session);
  }

  /**
   * @param {import("./api.js").Query} query
   * @param {(stream: string) => void} opened
   */
  async start(query, opened) {
    this.stop();
    const { signal } = (this.#session = new AbortController());
    try {
      if (!isSecureContext) throw new Error("a browser offers it only over HTTPS or on localhost");
      await this.#capture(query, signal, opened);
    } catch (error) {
      const { name, message } = /** @type {Error} */ (error);
      if (!signal.aborted) this.stop(`No microphone: ${CAUSES.get(name) ?? message}.`);
    }
  }

  /** @param {string} [fault] */
  stop(fault) {
    this.#session?.abort();
    this.#session = undefined;
    if (fault) this.#page.notices.warn("microphone", fault, "demo");
    else this.#page.notices.clear("microphone");
    this.#page.redraw();
  }

  /**
   * @param {import("./api.js").Query} query
   * @param {AbortSignal} signal Releases everything, even if it comes while the browser is asking for permission.
   * @param {(stream: string) => void} opened
   */
  async #capture(query, signal, opened) {
    /** @param {() => void} release */
    const atStop = (release) => {
      signal.addEventListener("abort", release);
      if (signal.aborted) release();
      signal.throwIfAborted();
    };
    /** @param {string} cause */
    const fail = (cause) => signal.aborted || this.stop(`The microphone was switched off: ${cause}.`);

    const context = new AudioContext();
    atStop(() => context.close());
    const media = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
    const [track] = media.getAudioTracks();
    atStop(() => track.stop());
    track.onended = () => fail("it was unplugged, or its permission was withdrawn");
    await context.audioWorklet.addModule(new URL("capture.worklet.js", import.meta.url));

    const stream = (this.stream = `browser-${crypto.randomUUID().slice(0, 4)}`);
    // A browser is not told why a WebSocket is refused, so the same is first asked over HTTP.
    try {
      await request(`v1/streams/${stream}/expect`, query, { method: "POST", signal });
    } catch (error) {
      signal.throwIfAborted();
      this.stop();
      return this.#page.notices.fail("microphone", "The microphone was not switched on", error);
    }
    signal.throwIfAborted();
    const socket = openSocket("v1/listen", { ...query, stream, rate: context.sampleRate, encoding: "f32le" });
    atStop(() => socket.close());
    let cause = "";
    socket.onmessage = ({ data }) => {
      /** @type {StreamEvent} */
      const event = JSON.parse(data);
      if (event.type === "status" && ENDING_FAULTS.includes(event.code)) cause = event.message;
      if (event.type === "end") cause ||= "the daemon ended its stream";
    };
    socket.onclose = ({ reason }) => fail(reason || cause || "the connection to the daemon was lost");
    socket.onopen = () => {
      const mono = /** @type {const} */ ({ numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
      const capture = new AudioWorkletNode(context, "capture", mono);
      capture.port.onmessage = ({ data }) => {
        const unsentSeconds = socket.bufferedAmount / Float32Array.BYTES_PER_ELEMENT / context.sampleRate;
        if (unsentSeconds > MOST_UNSENT_SECONDS) fail("the connection cannot keep up");
        else if (!signal.aborted) socket.send(data);
      };
      context.createMediaStreamSource(media).connect(capture);
      opened(stream);
    };
  }
}
