// Mel spectra from the daemon, kept as pixels.

import { GUARDED_PATH, lacksToken, openSocket, poll, tokens } from "./api.js";
import { TIMELINE_SECONDS } from "./stream.js";

const BANDS = 80;
const LIVE_COLUMNS_A_SECOND = 50;
/** A socket that has given no column for so much of its stream's audio is replaced. */
const RETRY_SECONDS = 3;
/** Hertz, and how far up the mel scale that lies. */
export const FREQUENCY_TICKS = /** @type {const} */ ([
  [500, 0.162],
  [1000, 0.33],
  [2000, 0.555],
  [4000, 0.781],
]);

/** From quiet to loud. It only ever gets lighter, so it reads without colour vision. */
const SHADES = ["#0b0e1a", "#151638", "#43206f", "#992f7a", "#e35b4f", "#fbae4b", "#fff6c8"];

/**
 * @param {number} width
 * @param {number} height
 */
function surface(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}

/** A pixel for each byte. */
const PALETTE = (() => {
  const strip = surface(256, 1);
  const gradient = strip.createLinearGradient(0, 0, 256, 0);
  SHADES.forEach((shade, index) => gradient.addColorStop(index / (SHADES.length - 1), shade));
  strip.fillStyle = gradient;
  strip.fillRect(0, 0, 256, 1);
  return new Uint32Array(strip.getImageData(0, 0, 256, 1).data.buffer);
})();

/** A ring of columns: new ones overwrite the oldest. */
export class Spectrogram {
  #ring;
  #columnsASecond;
  #written = 0;

  /**
   * @param {number} capacity In columns.
   * @param {number} columnsASecond
   */
  constructor(capacity, columnsASecond) {
    this.#ring = surface(capacity, BANDS);
    this.#columnsASecond = columnsASecond;
  }

  /**
   * @param {Uint8Array} levels
   * @param {number} columnsASecond
   */
  static of(levels, columnsASecond) {
    const whole = new Spectrogram(levels.length / BANDS, columnsASecond);
    whole.write(0, levels);
    return whole;
  }

  /**
   * @param {number} first The first column's place in the stream.
   * @param {Uint8Array} levels Column after column, the lowest band first.
   */
  write(first, levels) {
    if (first < this.#written) return; // A new socket begins with columns that may be here already.
    const count = levels.length / BANDS;
    const image = new ImageData(count, BANDS);
    const pixels = new Uint32Array(image.data.buffer);
    levels.forEach((level, index) => {
      pixels[(BANDS - 1 - (index % BANDS)) * count + Math.floor(index / BANDS)] = PALETTE[level];
    });
    const capacity = this.#ring.canvas.width;
    const missed = Math.min(first - this.#written, capacity);
    for (const lap of [0, capacity]) {
      if (missed > 0) this.#ring.clearRect((this.#written % capacity) - lap, 0, missed, BANDS);
      this.#ring.putImageData(image, (first % capacity) - lap, 0);
    }
    this.#written = first + count;
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {(seconds: number) => number} x
   * @param {number} top
   * @param {number} height
   */
  draw(pen, x, top, height) {
    const { canvas } = this.#ring;
    for (let from = Math.max(0, this.#written - canvas.width); from < this.#written;) {
      const place = from % canvas.width;
      const count = Math.min(canvas.width - place, this.#written - from);
      const [left, right] = [from, from + count].map((column) => Math.round(x(column / this.#columnsASecond)));
      pen.drawImage(canvas, place, 0, count, BANDS, left, top, right - left, height);
      from += count;
    }
  }
}

/** Asks for the spectra of one stream at a time: the one on show. */
export class SpectrogramFeed {
  /** @type {Spectrogram | undefined} */
  picture;
  /** @type {import("./stream.js").Stream | undefined} Each connection has its own, and so asks afresh as a reload does. */
  #stream;
  /** Whether all that the daemon has of an ended stream has been asked for. */
  #hasAskedAtEnd = false;
  /** @type {CloseEvent | undefined} */
  #closed;
  /** @type {WebSocket | undefined} */
  #socket;
  /** The stream's time when the socket last showed that it was alive. */
  #heardAt = -Infinity;
  #hasHeard = false;
  /** @type {{tokens: number, isLocked?: boolean} | undefined} The daemon's answer when there were so many tokens. */
  #access;
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  get isLocked() {
    return this.#access?.isLocked === true;
  }

  /** Why there is no picture. */
  get whyNone() {
    if (this.#stream?.is_expired) return "Dropped five minutes after the end";
    if (this.isLocked) return "Needs a token";
    if (this.#stream?.isOpen) return "No audio since this was opened";
    if (!this.#hasAskedAtEnd || !this.#closed || this.#closed.target !== this.#socket) return "…";
    return this.#closed.wasClean ? "Drawn only while somebody watches" : "It could not be fetched";
  }

  /** A browser hides why a socket was refused, so a plain request goes first. */
  #mayOpen() {
    if (this.#access?.tokens !== tokens.all().length) {
      const access = (this.#access = { tokens: tokens.all().length, isLocked: this.#access?.isLocked || undefined });
      poll(GUARDED_PATH)
        .then(() => false, lacksToken)
        .then((isLocked) => Object.assign(access, { isLocked }))
        .then(this.#changed);
    }
    return this.#access?.isLocked === false;
  }

  /**
   * Call it often: it also replaces a socket that has fallen silent while the stream goes on.
   * @param {import("./stream.js").Stream} stream
   */
  follow(stream) {
    if (stream !== this.#stream || stream.is_expired) {
      this.pause();
      [this.#stream, this.picture] = [stream, undefined];
    }
    if (this.#hasHeard) [this.#heardAt, this.#hasHeard] = [stream.time, false];
    if (stream.is_expired || !this.#mayOpen() || this.#hasAskedAtEnd) return;
    const isAlive = stream.time - this.#heardAt < RETRY_SECONDS || this.#socket?.readyState === WebSocket.CONNECTING;
    if (stream.isOpen && isAlive) return;
    this.pause();
    [this.#heardAt, this.#hasAskedAtEnd] = [stream.time, !stream.isOpen];
    this.#socket = openSocket("v1/spectrogram", { stream: stream.id, past: "true" });
    this.#socket.onmessage = ({ data }) => {
      this.#hasHeard = true;
      this.picture ??= new Spectrogram(TIMELINE_SECONDS * LIVE_COLUMNS_A_SECOND, LIVE_COLUMNS_A_SECOND);
      this.picture.write(new DataView(data).getUint32(0, true), new Uint8Array(data, 4));
      this.#changed();
    };
    this.#socket.onclose = (event) => {
      if (event.target === this.#socket) this.#closed = event;
      this.#changed();
    };
  }

  pause() {
    const socket = this.#socket;
    // A browser logs an error for a socket that is closed before it has opened.
    if (socket?.readyState === WebSocket.CONNECTING) [socket.onopen, socket.onmessage] = [() => socket.close(), null];
    else socket?.close();
    [this.#socket, this.#heardAt, this.#hasHeard, this.#hasAskedAtEnd] = [undefined, -Infinity, false, false];
  }
}
