// One past call: how its probabilities moved, why it was decided, its audio, and its label.

import { explain, Refusal, request } from "./api.js";
import { showCaptions } from "./captions.js";
import { colourOf } from "./colours.js";
import { clone, fill, find, syncChildren } from "./dom.js";
import { describe } from "./explanations.js";
import { brief, clock, dayAndTime, languageNames, nameOf } from "./labels.js";
import { ProbabilityChart } from "./probability-chart.js";

const MOST_CHOICES = 9;
const NOT_FOUND = 404;

export class CallView {
  /** @type {CallDetails | undefined} */
  #call;
  /** @type {AbortController | undefined} */
  #work;
  /** @type {Map<string, string>} The languages on offer, by their keys. */
  #choices = new Map();
  #root;
  #audio;
  #select;
  #chart;
  #notices;
  #listeners;

  /**
   * @param {HTMLElement} root
   * @param {import("./notices.js").Notices} notices
   * @param {{labelled: (call: Call) => void, deleted: (key: string) => void}} listeners
   */
  constructor(root, notices, listeners) {
    this.#root = root;
    this.#notices = notices;
    this.#listeners = listeners;
    this.#audio = find(root, "audio", HTMLAudioElement);
    this.#select = find(root, "select", HTMLSelectElement);
    this.#chart = new ProbabilityChart(find(root, ".chart"));
    this.#select.onchange = () => {
      this.#label(this.#select.value || null);
      this.#select.blur(); // Or it would take the next call's key.
    };
    this.#audio.ontimeupdate = () => this.#chart.moveCursor(this.#audio.currentTime);
    find(root, ".delete").onclick = () => this.#delete();
  }

  /** @param {string} key Or nothing, to close it. */
  async open(key) {
    const wasPlaying = !this.#audio.paused;
    this.#work?.abort();
    this.#call = undefined;
    this.#audio.pause();
    if (!key) return void (this.#root.hidden = true);
    const { signal } = (this.#work = new AbortController());
    try {
      const call = await (await request(pathOf(key), {}, { signal })).json();
      this.#show((this.#call = call));
      await this.#loadAudio(call, signal, wasPlaying);
    } catch (error) {
      if (signal.aborted) return;
      this.#root.hidden = true;
      const isGone = error instanceof Refusal && error.status === NOT_FOUND;
      this.#notices.report(`That call ${isGone ? "is not in the history" : `could not be read: ${explain(error)}`}.`);
    }
  }

  /**
   * Returns whether the key means something.
   * @param {string} key
   */
  press(key) {
    if (!this.#call) return false;
    const language = this.#choices.get(key);
    if (language) this.#label(language);
    else if (key === "u") this.#label(null);
    else if (key === "p" && !this.#audio.hidden) this.#audio.paused ? this.#play() : this.#audio.pause();
    else return false;
    return true;
  }

  /** @param {CallDetails} call */
  #show(call) {
    const { stream, started_at: began, source, metadata, seconds, events, outbound_events: outbound } = call;
    const about = [dayAndTime(began), source, seconds === null ? "not ended" : clock(seconds)];
    this.#root.hidden = false;
    fill(this.#root, {
      stream,
      about: [...about, ...Object.entries(metadata).map(([name, value]) => `${name}: ${value}`)].join(" · "),
    });
    this.#chart.show(events);
    syncChildren(
      find(this.#root, ".story"),
      events.flatMap((event) => describe(event).map((text, index) => [`${event.seq}.${index}`, { event, text }])),
      () => clone("happening"),
      (item, { event, text }) => {
        fill(item, { when: event.type === "end" ? "End" : event.time < 60 ? brief(event.time) : clock(event.time), text });
        item.dataset.type = event.type;
      },
    );
    const played = outbound.map((event) => ({ ...event, speaker: "Outbound leg" }));
    const phrases = [...events, ...played].flatMap((event) => (event.type === "transcript" ? event : []));
    showCaptions(find(this.#root, ".captions"), phrases.sort((one, other) => one.start - other.start));
    this.#choices = choicesFor(call);
    this.#showLabel(call.label);
    this.#root.scrollIntoView({ block: "nearest" });
  }

  /** @param {string | null} label */
  #showLabel(label) {
    syncChildren(
      find(this.#root, ".labels"),
      this.#choices,
      () => clone("label"),
      (button, language, key) => {
        fill(button, { key, name: nameOf("language", language) });
        button.ariaPressed = String(language === label);
        button.style.setProperty("--colour", colourOf("language", language));
        button.onclick = () => this.#label(language === label ? null : language);
      },
    );
    if (this.#select.length === 1) {
      const sorted = [...languageNames].sort((one, other) => one[1].localeCompare(other[1]));
      this.#select.append(...sorted.map(([code, name]) => new Option(name, code)));
    }
    this.#select.value = label && ![...this.#choices.values()].includes(label) ? label : "";
  }

  /**
   * @param {Call} call
   * @param {AbortSignal} signal
   * @param {boolean} plays As the call before was playing.
   */
  async #loadAudio({ key, has_audio: hasAudio }, signal, plays) {
    this.#audio.hidden = true;
    fill(this.#root, { silence: hasAudio ? "" : "No audio was kept. The setting history.audio_seconds keeps it." });
    if (!hasAudio) return;
    try {
      const wav = await (await request(`${pathOf(key)}/audio`, {}, { signal })).blob();
      URL.revokeObjectURL(this.#audio.src);
      Object.assign(this.#audio, { src: URL.createObjectURL(wav), hidden: false });
      if (plays) this.#play();
    } catch (error) {
      if (!signal.aborted) fill(this.#root, { silence: `No audio: ${explain(error)}.` });
    }
  }

  #play() {
    // The next call may take the player's place before it has begun.
    this.#audio.play().catch(() => {});
  }

  /** @param {string | null} language */
  async #label(language) {
    const call = this.#call;
    if (!call) return;
    try {
      const body = JSON.stringify({ language });
      /** @type {Call} */
      const labelled = await (await request(`${pathOf(call.key)}/label`, {}, { method: "PUT", body })).json();
      call.label = labelled.label;
      this.#listeners.labelled(labelled);
    } catch (error) {
      this.#notices.report(`The label of ${call.stream} was not saved: ${explain(error)}.`);
    }
    if (call === this.#call) this.#showLabel(call.label);
  }

  async #delete() {
    const call = this.#call;
    if (!call || !confirm(`Erase ${call.stream} from the history? This cannot be undone.`)) return;
    try {
      await request(pathOf(call.key), {}, { method: "DELETE" });
      this.#listeners.deleted(call.key);
    } catch (error) {
      this.#notices.report(`${call.stream} was not erased: ${explain(error)}.`);
    }
  }
}

/** @param {string} key */
function pathOf(key) {
  return `v1/calls/${encodeURIComponent(key.replaceAll(".", "_"))}`;
}

/**
 * The candidates keep their keys from call to call. Without any, the likeliest languages are offered.
 * @param {CallDetails} call
 */
function choicesFor({ events }) {
  const candidates = events.flatMap((event) => (event.type === "start" ? event.candidates : []));
  const [last] = events.flatMap((event) => ("results" in event && event.results.language) || []).slice(-1);
  const languages = candidates.length ? candidates : Object.keys(last?.probs ?? {}).filter((code) => code !== "other");
  /** @type {[string, string][]} */
  const numbered = languages.slice(0, MOST_CHOICES).map((language, index) => [String(index + 1), language]);
  return new Map([...numbered, ["0", "other"]]);
}
