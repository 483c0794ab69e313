// The page's copy of the daemon's overview. It adds nothing of its own, so a reloaded page shows the same.

import { voiceNumbers } from "./colours.js";
import { Stream } from "./stream.js";

export const TREND_STEPS = 90;

export class Store {
  /** @type {Stream[]} The oldest first. */
  open = [];
  /** @type {Stream[]} The latest first. */
  recent = [];
  /** @type {Status[]} */
  faults = [];
  /** @type {Overview["figures"]} */
  figures = {};
  /** @type {Reading[]} */
  readings = [];
  historyChanges = 0;
  /** @type {number | null} Null while they are unknown. */
  otherReplicas = 0;
  voiceChanges = 0;
  /** A checksum, which unlike the count of changes is the same on every replica and after a restart. */
  voiceNames = 0;

  /** @type {Map<number, Stream>} */
  #streams = new Map();
  /** @type {Stream | undefined} */
  #watched;
  /** @type {WebSocket | undefined} */
  #socket;

  /** @param {string} id The latest stream that has had it. */
  get(id) {
    return this.getOpen(id) ?? this.recent.find((stream) => stream.id === id);
  }

  /** @param {string} id */
  getOpen(id) {
    return this.open.find((stream) => stream.id === id);
  }

  /** @param {Stream} stream The daemon sends the timeline of one stream at a time. */
  watch(stream) {
    if (stream === this.#watched) return;
    if (this.#watched) this.#watched.moments = undefined;
    this.#watched = stream;
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(String(stream.key));
  }

  /**
   * @param {Overview} overview
   * @param {WebSocket} socket The first message on each has everything.
   */
  hear(overview, socket) {
    if (socket !== this.#socket) [this.#socket, this.#streams, this.readings] = [socket, new Map(), []];
    if (overview.voice_changes !== this.voiceChanges) voiceNumbers.clear();
    for (const state of overview.changed) {
      this.#streams.set(state.key, Object.assign(this.#streams.get(state.key) ?? new Stream(state.start), state));
    }
    const known = (/** @type {number} */ key) => this.#streams.get(key) ?? [];
    [this.open, this.recent] = [overview.open.flatMap(known), overview.recent.flatMap(known)];
    this.#streams = new Map([...this.open, ...this.recent].map((stream) => [stream.key, stream]));
    this.open.forEach((stream, index) => (stream.time = overview.times[index]));
    if (overview.watched) {
      this.#streams.get(overview.watched.key)?.advance(overview.watched);
      for (const [name, number] of Object.entries(overview.watched.voice_numbers)) voiceNumbers.set(name, number);
    }
    [this.faults, this.figures] = [overview.faults, overview.figures];
    [this.historyChanges, this.otherReplicas] = [overview.history_changes, overview.other_replicas];
    [this.voiceChanges, this.voiceNames] = [overview.voice_changes, overview.voice_names];
    this.readings = [...this.readings, ...overview.readings].slice(-TREND_STEPS);
  }
}
