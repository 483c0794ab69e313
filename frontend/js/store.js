// The daemon's streams. Everything here is bounded, so a page can stay open for weeks.

import { isFault, Stream } from "./stream.js";

export const HISTORY_SECONDS = 60;
const MOST_RECENT = 50;
const MOST_FAULTS = 20;

export class Store {
  /** @type {Map<string, Stream>} */
  open = new Map();
  /** @type {Stream[]} The latest first. */
  recent = [];
  /** @type {Status[]} The latest first, and one for each stream and code. */
  faults = [];

  /** @param {string} id */
  get(id) {
    return this.open.get(id) ?? this.recent.find((stream) => stream.id === id);
  }

  /** @param {StreamEvent} event From the socket. */
  hear(event) {
    const stream = this.open.get(event.stream);
    if (event.type !== "start") {
      if (stream) this.#apply(stream, event);
    } else if (!this.#startedBy(event) || this.#startedBy(event)?.status?.code === "replica-lost") {
      if (stream) this.#lose(stream);
      this.open.set(event.stream, new Stream(event, HISTORY_SECONDS));
    }
  }

  /**
   * Learns what ended while the page was not connected. The socket tells of the open streams.
   * @param {StreamState[]} states
   * @param {Stream[]} wereOpen Before the socket opened.
   */
  catchUp(states, wereOpen) {
    const listed = new Set(states.map(({ start }) => this.#startedBy(start)));
    for (const stream of wereOpen) if (stream.isOpen && !listed.has(stream)) this.#lose(stream);

    const ended = states.filter(({ end }) => end);
    for (const [index, { start, update, decision, status, end }] of ended.entries()) {
      const known = this.#startedBy(start);
      if (!known && index < ended.length - MOST_RECENT) continue;
      const stream = known ?? new Stream(start, HISTORY_SECONDS);
      for (const event of [update, decision, status, end]) if (event) this.#apply(stream, event);
    }
  }

  /**
   * An id can be used again, so the time of its start tells streams apart.
   * @param {Start} start
   */
  #startedBy({ stream: id, at }) {
    return [this.open.get(id), ...this.recent].find((stream) => stream?.id === id && stream.start.at === at);
  }

  /**
   * @param {Stream} stream
   * @param {StreamEvent} event
   */
  #apply(stream, event) {
    if (!stream.hear(event)) return;
    if (event.type === "end") this.#retire(stream);
    if (event.type === "status" && isFault(event)) {
      const others = this.faults.filter((fault) => fault.stream !== event.stream || fault.code !== event.code);
      this.faults = [event, ...others].slice(0, MOST_FAULTS);
    }
  }

  /** @param {Stream} stream */
  #lose(stream) {
    stream.isLost = true;
    this.#retire(stream);
  }

  /** @param {Stream} stream */
  #retire(stream) {
    if (this.open.get(stream.id) === stream) this.open.delete(stream.id);
    /** @param {Stream} one */
    const lastHeard = (one) => Date.parse((one.end ?? one.update ?? one.start).at);
    this.recent = [stream, ...this.recent.filter((other) => other !== stream)]
      .sort((one, other) => lastHeard(other) - lastHeard(one))
      .slice(0, MOST_RECENT);
  }
}
