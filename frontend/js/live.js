// One stream, as it happens.

import { showCaptions } from "./captions.js";
import { fill, find, setOptions } from "./dom.js";
import { nameOf } from "./labels.js";
import { historyOf, liveOf } from "./links.js";
import { showReadout } from "./readout.js";
import { SpectrogramFeed } from "./spectrogram.js";
import { TIMELINE_SECONDS } from "./stream.js";
import { TabStorage } from "./tab-storage.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./stream.js").Stream} Stream */

const SHORTEST_SECONDS = 15;

export class LiveView {
  root = find(document, "[data-view=live]");
  frameMs = 80;
  #picker = find(this.root, "select", HTMLSelectElement);
  #timeline = new Timeline(find(this.root, ".timeline"));
  /** @type {TabStorage<string>} */
  #keptId = new TabStorage("stream");
  #shownId = this.#keptId.get() ?? "";
  /** The stream of this page's microphone. It stays on show after its end, whatever other streams are open. */
  #ownId = "";
  /** @type {{id: string, stays: boolean} | undefined} */
  #awaited;
  #feed;
  #store;
  #connection;

  /** @param {import("./main.js").Page} page */
  constructor({ store, connection, redraw }) {
    this.#store = store;
    this.#connection = connection;
    this.#feed = new SpectrogramFeed(redraw);
    this.#picker.onchange = () => (location.hash = liveOf(this.#picker.value));
  }

  get stream() {
    return this.#store.get(this.#shownId);
  }

  /**
   * Show a stream once it is open.
   * @param {string} id
   * @param {{stays: boolean}} options Whether to stay with it after its end, or to move on as from any other.
   */
  expect(id, { stays }) {
    this.#awaited = { id, stays };
  }

  /** @param {import("./links.js").Address} address Its argument is a stream's id. */
  render({ argument: wantedId }) {
    if (!this.#connection.count) return;
    const stream = this.#choose(wantedId);
    find(this.root, ".empty").hidden = Boolean(stream || wantedId);
    find(this.root, ".unknown").hidden = Boolean(stream || !wantedId);
    find(this.root, ".analysis").hidden = !stream;
    if (!stream) return this.#showUnknown(wantedId);
    if (stream.id !== this.#shownId) this.#keptId.set((this.#shownId = stream.id));
    this.#store.watch(stream);
    this.#showPicker();
    this.#showHeader(stream);
    // A notice already says why the language model is missing.
    fill(this.root, { warning: stream.fault?.code === "language-unavailable" ? "" : stream.warning });
    showReadout(find(this.root, ".readout"), stream, this.#connection.status.parts.language?.state === "ok");
    showCaptions(find(this.root, ".captions"), stream.captions);
    this.#feed.follow(stream);
    find(this.root, ".locked").hidden = !this.#feed.isLocked;
    // The axis grows to a minute, and then scrolls.
    const to = Math.max(stream.time, stream.isOpen ? SHORTEST_SECONDS : 1);
    this.#timeline.show(stream, Math.max(0, to - TIMELINE_SECONDS), to, this.#feed.picture ?? this.#feed.whyNone);
  }

  leave() {
    this.#feed.pause();
  }

  /** @param {string} id */
  #showUnknown(id) {
    this.#shownId = "";
    this.#keptId.clear();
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
    const awaited = this.#awaited && store.getOpen(this.#awaited.id);
    if (awaited) {
      if (this.#awaited?.stays) location.replace(liveOf((this.#ownId = awaited.id)));
      this.#awaited = undefined;
      return awaited;
    }
    if (wantedId) return store.get(wantedId);
    if (this.#shownId && this.#shownId === this.#ownId) return store.get(this.#shownId) ?? store.open.at(-1);
    return store.getOpen(this.#shownId) ?? store.open.at(-1) ?? store.get(this.#shownId) ?? store.recent[0];
  }

  #showPicker() {
    const { open, recent } = this.#store;
    const latest = [...open, ...recent.filter((stream) => stream === this.#store.get(stream.id))];
    setOptions(
      this.#picker,
      latest.map(({ id, isOpen }) => [id, isOpen ? id : `${id} (ended)`]),
    );
    if (this.#picker.value !== this.#shownId) this.#picker.value = this.#shownId;
  }

  /** @param {Stream} stream */
  #showHeader(stream) {
    const { source, line, metadata, candidates } = stream.start;
    const state = this.#stateOf(stream);
    const level = state === "Live" ? stream.update?.level : undefined;
    const about = [
      source === stream.id ? "" : source,
      line && `line ${line}`,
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
    if (!stream.isOpen) return stream.is_cut_off ? "Cut off" : "Ended";
    if (this.#connection.state !== "live") return "Stale";
    return stream.is_stalled ? "No audio" : "Live";
  }
}
