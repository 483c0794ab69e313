// One stream, as it happens.

import { showCaptions } from "./captions.js";
import { fill, find, setText, syncChildren } from "./dom.js";
import { nameOf } from "./labels.js";
import { historyOf, linkTo } from "./links.js";
import { showReadout } from "./readout.js";
import { SpectrogramFeed } from "./spectrogram.js";
import { HISTORY_SECONDS } from "./store.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./stream.js").Stream} Stream */

const SHORTEST_SECONDS = 15;
const STALL_MS = 3000;

export class LiveView {
  root = find(document, "[data-view=live]");
  frameMs = 80;
  #picker = find(this.root, "select", HTMLSelectElement);
  #timeline = new Timeline(find(this.root, ".timeline"));
  #feed = new SpectrogramFeed();
  #shownId = "";
  #awaitedId = "";
  #store;
  #connection;

  /**
   * @param {import("./store.js").Store} store
   * @param {import("./connection.js").Connection} connection
   */
  constructor(store, connection) {
    this.#store = store;
    this.#connection = connection;
    this.#picker.onchange = () => (location.hash = linkTo(this.#picker.value));
    find(this.root, ".locked button").onclick = () => this.#feed.unlock();
  }

  get stream() {
    return this.#store.get(this.#shownId);
  }

  /**
   * Show a stream once it is open, and move on from it as from any other.
   * @param {string} id
   */
  expect(id) {
    this.#awaitedId = id;
    location.hash = "#live";
  }

  /** @param {string} wantedId */
  render(wantedId) {
    const stream = this.#choose(wantedId);
    find(this.root, ".empty").hidden = Boolean(stream || wantedId);
    find(this.root, ".unknown").hidden = Boolean(stream || !wantedId);
    find(this.root, ".analysis").hidden = !stream;
    this.#shownId = stream?.id ?? "";
    if (!stream) return this.#showUnknown(wantedId);
    this.#showPicker();
    this.#showHeader(stream);
    // A notice already says why the language model is missing.
    fill(this.root, { warning: stream.status?.code === "language-unavailable" ? "" : stream.warning });
    showReadout(find(this.root, ".readout"), stream, this.#connection.status.parts.language?.state === "ok");
    showCaptions(find(this.root, ".captions"), stream.captions);
    this.#feed.follow(stream);
    find(this.root, ".locked").hidden = !this.#feed.isLocked;
    // The axis grows to a minute, and then scrolls.
    const to = Math.max(stream.time, stream.isOpen ? SHORTEST_SECONDS : 1);
    this.#timeline.show(stream, Math.max(0, to - HISTORY_SECONDS), to, this.#feed.picture);
  }

  leave() {
    this.#feed.pause();
  }

  /** @param {string} id */
  #showUnknown(id) {
    this.#feed.pause();
    fill(this.root, { wanted: id });
    find(this.root, ".unknown .search", HTMLAnchorElement).href = historyOf(id);
  }

  /**
   * Unless the address names a stream, stay with one until it ends, then move to the newest.
   * @param {string} wantedId
   * @returns {Stream | undefined}
   */
  #choose(wantedId) {
    const store = this.#store;
    if (wantedId) return store.get(wantedId);
    if (store.open.has(this.#awaitedId)) [this.#shownId, this.#awaitedId] = [this.#awaitedId, ""];
    return (
      store.open.get(this.#shownId) ??
      [...store.open.values()].at(-1) ??
      store.get(this.#shownId) ??
      store.recent[0]
    );
  }

  #showPicker() {
    const { open, recent } = this.#store;
    syncChildren(
      this.#picker,
      [...open.keys(), ...recent.map(({ id }) => id)].map((id) => [id, open.has(id)]),
      () => new Option(),
      (option, isOpen, id) => {
        if (!option.hasAttribute("value")) option.setAttribute("value", id);
        setText(option, isOpen ? id : `${id} (ended)`);
      },
    );
    if (this.#picker.value !== this.#shownId) this.#picker.value = this.#shownId;
  }

  /** @param {Stream} stream */
  #showHeader(stream) {
    const { source, metadata, candidates } = stream.start;
    const state = this.#stateOf(stream);
    const level = state === "Live" ? stream.update?.level : undefined;
    const about = [
      source === stream.id ? "" : source,
      ...Object.entries(metadata).map(([name, value]) => (name === "note" ? value : `${name}: ${value}`)),
      candidates.map((code) => nameOf("language", code)).join(", "),
    ];
    const header = find(this.root, "header");
    fill(header, {
      state,
      about: about.filter(Boolean).join(" · "),
      level: level === undefined ? "–" : `${Math.round(level)} dB`.replace("-", "−"),
    });
    find(header, ".badge").classList.toggle("on", state === "Live");
    find(header, ".level").hidden = !stream.isOpen;
    find(header, "meter", HTMLMeterElement).value = level ?? -100;
  }

  /** @param {Stream} stream */
  #stateOf(stream) {
    if (!stream.isOpen) return stream.isLost ? "Lost" : "Ended";
    if (this.#connection.state !== "live") return "Stale";
    return performance.now() - stream.heardAt > STALL_MS ? "No audio" : "Live";
  }
}
