// What the page remembers of one stream.

import { capitalised, customLabels, QUESTIONS } from "./labels.js";

/**
 * What the timeline needs of an update.
 * @typedef {{time: number, speech: number, curves: Results, speaker?: string}} Moment
 */

export const HOP_SECONDS = 0.1;
const SPEECH = 0.5;
const MOST_CAPTIONS = 3;
const NO_FAULTS = ["language-ready", "source-restored", "forgotten", "paused", "resumed", "transcript-unclear"];

/** @param {Status} status */
export function isFault({ code }) {
  return !NO_FAULTS.includes(code);
}

/** @param {Results} results */
function noteCustomLabels(results) {
  for (const question in results) {
    const probs = results[question]?.probs;
    if (probs && !QUESTIONS.includes(question)) customLabels.set(question, Object.keys(probs));
  }
}

export class Stream {
  /** @type {Moment[]} */
  moments = [];
  /** @type {Segment[]} */
  turns = [];
  /** @type {Transcript[]} The latest. */
  captions = [];
  /** @type {Decision[]} The latest stays, however old. */
  decisions = [];
  /** @type {Update | undefined} */
  update;
  /** @type {End | undefined} */
  end;
  /** @type {Status | undefined} The latest. */
  status;
  /** @type {Decision | undefined} The one that routed it: the first since it began, or was told to forget. */
  firstDecision;
  /** @type {number | undefined} How long that took. */
  secondsToDecide;
  /** It closed while the page was not connected, and the daemon no longer knows how. */
  isLost = false;
  time = 0;
  heardAt = performance.now();

  /** @type {Map<string, number>} */
  #latestSeq = new Map();
  /** @type {Start | Status} Since when a decision is owed. */
  #asked;
  /** @type {{voice: string, name: string, until: number}[]} */
  #renamings = [];
  #keptSeconds;

  /**
   * @param {Start} start
   * @param {number} keptSeconds
   */
  constructor(start, keptSeconds) {
    this.start = this.#asked = start;
    this.id = start.stream;
    this.#keptSeconds = keptSeconds;
  }

  get isOpen() {
    return !this.end && !this.isLost;
  }

  /** The one that stands. */
  get decision() {
    const latest = this.decisions.at(-1);
    return latest && latest.seq > this.#asked.seq ? latest : undefined;
  }

  /** The latest fault, unless it is over. */
  get warning() {
    const { status } = this;
    return status && isFault(status) ? `${capitalised(status.message)}.` : "";
  }

  /** For the person talking now or, after the end, for the whole stream. */
  get results() {
    return (this.end ?? this.update)?.results ?? {};
  }

  /** The finished turns, then the one under way. */
  get segments() {
    if (this.end) return this.end.segments;
    const since = this.turns.at(-1)?.end ?? 0;
    const spoken = this.moments.filter(({ time, speech }) => time > since && speech >= SPEECH);
    const last = spoken.at(-1);
    if (!last?.speaker) return this.turns;
    const start = Math.max(since, spoken[0].time - HOP_SECONDS);
    return [...this.turns, { start, end: last.time, language: null, speaker: last.speaker }];
  }

  /** Those that were heard lately and are not enrolled. */
  get unnamedVoices() {
    const voices = new Set([...this.turns.map(({ speaker }) => speaker), this.results.speaker?.top ?? ""]);
    return [...voices].filter((voice) => /^unknown-\d+$/.test(voice)).sort();
  }

  /**
   * Gives a voice's past turns its new name.
   * @param {string} voice
   * @param {string} name
   */
  rename(voice, name) {
    for (const past of [...this.turns, ...this.moments, ...this.captions, ...(this.end?.segments ?? [])]) {
      if (past.speaker === voice) past.speaker = name;
    }
    this.#renamings.push({ voice, name, until: this.time });
    const { speaker } = this.results;
    if (!speaker) return;
    const renamed = (/** @type {string} */ label) => (label === voice ? name : label);
    speaker.top = renamed(speaker.top);
    speaker.probs = Object.fromEntries(Object.entries(speaker.probs).map(([label, share]) => [renamed(label), share]));
  }

  /**
   * Returns whether the event is news: each new connection repeats the latest ones.
   * @param {StreamEvent} event
   */
  hear(event) {
    if (event.seq <= (this.#latestSeq.get(event.type) ?? -1)) return false;
    this.#latestSeq.set(event.type, event.seq);
    this.time = Math.max(this.time, event.time);
    if ("results" in event) noteCustomLabels(event.results);
    if ("speaker" in event) this.#keepRenamed(event);
    if (event.type === "update") {
      const { age, speaker, ...curves } = event.results;
      this.moments.push({ time: event.time, speech: event.speech, curves, speaker: speaker?.top });
      this.update = event;
      this.heardAt = performance.now();
      this.#forgetBefore(this.time - this.#keptSeconds);
    } else if (event.type === "decision") {
      this.decisions.push(event);
      this.#noteWait(event);
    } else if (event.type === "turn") {
      this.turns.push(event);
    } else if (event.type === "transcript") {
      this.captions = [...this.captions, event].slice(-MOST_CAPTIONS);
    } else if (event.type === "status") {
      this.status = event;
      if (event.code === "forgotten") this.#forget(event);
    } else if (event.type === "end") {
      this.end = event;
    }
    return true;
  }

  /** @param {Decision} decision */
  #noteWait(decision) {
    // A page that opens late is told only the latest decision.
    if (this.firstDecision || decision.reason === "changed" || decision.seq < this.#asked.seq) return;
    this.firstDecision = decision;
    // A silent line has no audio to count.
    const waited = (Date.parse(decision.at) - Date.parse(this.#asked.at)) / 1000;
    this.secondsToDecide = decision.reason === "no-audio" ? waited : decision.time - this.#asked.time;
  }

  /** @param {Status} status */
  #forget(status) {
    this.#asked = status;
    if (this.firstDecision && this.firstDecision.seq < status.seq) this.firstDecision = this.secondsToDecide = undefined;
  }

  /**
   * A turn is published a little after it, under the name that its voice had then.
   * @param {Segment} segment
   */
  #keepRenamed(segment) {
    for (const { voice, name, until } of this.#renamings) {
      if (segment.speaker === voice && segment.start < until) segment.speaker = name;
    }
  }

  /** @param {number} time */
  #forgetBefore(time) {
    while (this.moments[0].time < time) this.moments.shift();
    while (this.turns.length && this.turns[0].end < time) this.turns.shift();
    while (this.decisions.length > 1 && this.decisions[0].time < time) this.decisions.shift();
  }
}
