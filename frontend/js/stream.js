// One stream, as the daemon's overview describes it, or as a recording's events do.

import { capitalised, customLabels, QUESTIONS } from "./labels.js";

export const HOP_SECONDS = 0.1;
export const TIMELINE_SECONDS = 60;
const SPEECH = 0.5;

export class Stream {
  key = 0;
  time = 0;
  /** An outbound leg is only a part of its call. */
  is_call = true;
  /** A fault of Earmark's own ended it. */
  is_cut_off = false;
  is_stalled = false;
  /** It ended so long ago that the daemon has dropped its text and its spectrogram. */
  is_expired = false;
  /** @type {Moment[] | undefined} Only while it is on show. */
  moments;
  /** The time from one moment to the next. */
  momentSeconds = HOP_SECONDS;
  /** @type {Segment[]} */
  turns = [];
  /** @type {Transcript[]} */
  captions = [];
  /** @type {Decision[]} */
  decisions = [];
  /** @type {Decision | null} The one that stands. */
  decision = null;
  /** @type {number | null} For that decision, unless it has changed an earlier one. */
  wait_seconds = null;
  /** @type {Update | null} */
  update = null;
  /** @type {Status | null} The latest, unless it is over. */
  fault = null;
  /** @type {End | null} */
  end = null;

  /** @param {Start} start */
  constructor(start) {
    this.start = start;
    this.id = start.stream;
  }

  /** @param {Stream} fields Of a recording, as JSON has kept them. */
  static of(fields) {
    const stream = Object.assign(new Stream(fields.start), fields);
    noteCustomLabels(stream.results);
    return stream;
  }

  /**
   * @param {number} most
   * @returns {Stream} A copy with no more moments than that.
   */
  thinned(most) {
    const stride = Math.ceil((this.moments?.length || 1) / most);
    const moments = this.moments?.filter((_, index) => index % stride === 0);
    return Stream.of({ ...this, moments, momentSeconds: stride * this.momentSeconds });
  }

  /** Unlike its key, this stays the same when the page connects again. */
  get identity() {
    return `${this.id}/${this.start.at}`;
  }

  get isOpen() {
    return !this.end;
  }

  get warning() {
    return this.fault ? `${capitalised(this.fault.message)}.` : "";
  }

  /** For the person talking now or, after the end, for the whole stream. */
  get results() {
    return (this.end ?? this.update)?.results ?? {};
  }

  /** The finished turns, then the one under way. A stream that was cut off has no final segments. */
  get segments() {
    if (this.end && !this.is_cut_off) return this.end.segments;
    const since = this.turns.at(-1)?.end ?? 0;
    const spoken = this.moments?.filter(({ time, speech }) => time > since && speech >= SPEECH) ?? [];
    const [last, speaker] = [spoken.at(-1), this.results.speaker?.top];
    if (!last || !speaker) return this.turns;
    const start = Math.max(since, spoken[0].time - HOP_SECONDS);
    return [...this.turns, { start, end: last.time, language: null, speaker }];
  }

  /** Those that were heard lately and are not enrolled. */
  get unnamedVoices() {
    const voices = new Set([...this.turns.map(({ speaker }) => speaker), this.results.speaker?.top ?? ""]);
    return [...voices].filter((voice) => /^unknown-\d+$/.test(voice)).sort();
  }

  /** @param {Progress} progress Of a live stream. Its moments may overlap those that came before. */
  advance({ update, is_stalled: isStalled, moments }) {
    const [from, to] = [this.time - TIMELINE_SECONDS, moments[0]?.time ?? Infinity];
    this.moments = [...(this.moments ?? []).filter(({ time }) => from < time && time < to), ...moments];
    [this.update, this.is_stalled] = [update, isStalled];
    noteCustomLabels(this.results);
  }

  /** @param {StreamEvent} event Of a recording. */
  hear(event) {
    this.time = event.time;
    if (event.type === "update") {
      const { age, speaker, ...curves } = event.results;
      (this.moments ??= []).push({ time: event.time, speech: event.speech, curves });
    } else if (event.type === "decision") {
      this.decisions.push((this.decision = event));
    } else if (event.type === "status" && event.code !== "transcript-unclear") {
      this.fault = event;
    } else if (event.type === "end") {
      [this.end, this.moments] = [event, this.moments ?? []];
      noteCustomLabels(event.results);
    }
  }
}

/** @param {Results} results */
function noteCustomLabels(results) {
  for (const question in results) {
    const probs = results[question]?.probs;
    if (probs && !QUESTIONS.includes(question)) customLabels.set(question, Object.keys(probs));
  }
}
