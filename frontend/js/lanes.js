// How each of the timeline's lanes is painted.

import { colourOf, isDashed, resolve } from "./colours.js";
import { capitalised, nameOf, QUESTIONS } from "./labels.js";
import { FREQUENCY_TICKS } from "./spectrogram.js";
import { HOP_SECONDS } from "./stream.js";
import { SURE } from "./verdict.js";

/**
 * @typedef {object} Scene
 * @property {CanvasRenderingContext2D} pen
 * @property {(seconds: number) => number} x
 * @property {number} width
 * @property {Moment[][]} runs Unbroken stretches: no page was open in between.
 * @property {Segment[]} segments
 * @property {boolean} isOpen
 * @property {boolean} isComing The daemon has yet to send the moments.
 * @property {number[]} marks Where the decisions' lines will be drawn.
 * @property {import("./spectrogram.js").Spectrogram | string} spectrogram Or why there is none.
 */

/**
 * @typedef {object} Lane
 * @property {string} title
 * @property {number} weight Its share of the height.
 * @property {[string, number][]} ticks Each with its share of the way up.
 * @property {(scene: Scene, height: number) => void} paint
 * @property {(scene: Scene) => string | false} whyEmpty
 */

const NOTABLE = 0.1;
const INSET = 2;

/** @type {Lane[]} */
const LANES = [
  {
    title: "Spectrogram",
    weight: 9,
    ticks: FREQUENCY_TICKS.map(([hertz, place]) => [`${hertz / 1000} kHz`, place]),
    paint({ pen, x, spectrogram }, height) {
      pen.imageSmoothingQuality = "high";
      if (typeof spectrogram !== "string") spectrogram.draw(pen, x, 0, height);
    },
    whyEmpty: ({ spectrogram }) => typeof spectrogram === "string" && spectrogram,
  },
  {
    title: "Speech",
    weight: 1.4,
    ticks: [],
    paint: (scene, height) => paintCurve(scene, height, ({ speech }) => speech, "var(--neutral)", 0.35),
    whyEmpty: whyNoMoments,
  },
  {
    title: "Language",
    weight: 8,
    ticks: [
      ["0%", 0],
      ["50%", 0.5],
      ["100%", 1],
    ],
    paint: (scene, height) => paintProbabilities(scene, height, "language"),
    whyEmpty: (scene) => whyNoResult(scene, "language"),
  },
  {
    title: "Gender",
    weight: 2.6,
    ticks: [],
    paint: (scene, height) => paintProbabilities(scene, height, "gender"),
    whyEmpty: (scene) => whyNoResult(scene, "gender"),
  },
  {
    title: "Speaker turns",
    weight: 1.8,
    ticks: [],
    paint: paintTurns,
    whyEmpty: (scene) => !scene.segments.length && (whyNoMoments(scene) || "No speech"),
  },
];

/** @param {Scene} scene */
function whyNoMoments({ runs, isOpen, isComing }) {
  if (isComing) return "…";
  return (
    !runs.some((run) => run.length > 1) && (isOpen ? "Waiting for audio" : "Nothing was heard while a page was open")
  );
}

/**
 * @param {Scene} scene
 * @param {string} question
 */
function whyNoResult(scene, question) {
  const hasResult = scene.runs.some((run) => run.some(({ curves }) => curves[question]));
  return whyNoMoments(scene) || (!hasResult && (scene.isOpen ? "No result until somebody talks" : "No result"));
}

/**
 * Each of the user's models has a lane, above the turns.
 * @param {Results} results
 * @returns {Lane[]}
 */
export function lanesFor(results) {
  const custom = Object.keys(results).filter((question) => !QUESTIONS.includes(question));
  /** @type {(question: string) => Lane} */
  const lane = (question) => ({
    title: capitalised(question),
    weight: 5,
    ticks: [],
    paint: (scene, height) => paintProbabilities(scene, height, question),
    whyEmpty: (scene) => whyNoResult(scene, question),
  });
  return [...LANES.slice(0, -1), ...custom.map(lane), ...LANES.slice(-1)];
}

/**
 * @param {Scene} scene
 * @param {number} height
 * @param {(moment: Moment) => number} value
 * @param {string} colour
 * @param {number} opacity Of the area under it.
 */
function paintCurve({ pen, x, runs }, height, value, colour, opacity) {
  const line = new Path2D();
  const area = new Path2D();
  for (const run of runs) {
    let previous = 0;
    area.moveTo(x(run[0].time), height);
    for (const moment of run) {
      const share = value(moment);
      const y = height - share * (height - INSET);
      // Many labels lie at zero, where their lines would only hide each other.
      if (moment !== run[0] && Math.max(share, previous) > 0.02) line.lineTo(x(moment.time), y);
      else line.moveTo(x(moment.time), y);
      area.lineTo(x(moment.time), y);
      previous = share;
    }
    area.lineTo(x(run[run.length - 1].time), height);
  }
  pen.fillStyle = pen.strokeStyle = resolve(colour);
  pen.globalAlpha = opacity;
  pen.fill(area);
  pen.globalAlpha = 1;
  pen.lineWidth = height > 60 ? 2 : 1.25;
  pen.lineJoin = "round";
  pen.stroke(line);
}

/**
 * @param {Scene} scene
 * @param {number} height
 * @param {string} question
 */
function paintProbabilities(scene, height, question) {
  const { pen, x, runs, marks } = scene;
  const notable = new Set();
  /** @type {{label: string, start: number, end: number}[]} */
  const leads = [];
  for (const run of runs) {
    let lead = { label: "", start: 0, end: 0 };
    for (const { time, curves } of run) {
      const result = curves[question];
      if (!result) {
        lead = { label: "", start: time, end: time };
        continue;
      }
      for (const label in result.probs) if (result.probs[label] >= NOTABLE) notable.add(label);
      if (result.probs[result.top] < SURE) lead = { label: "", start: time, end: time };
      else if (lead.label === result.top) lead.end = time;
      else leads.push((lead = { label: result.top, start: time, end: time }));
    }
  }
  for (const label of [...notable].sort()) {
    pen.setLineDash(isDashed(question, label) ? [5, 3] : []);
    paintCurve(scene, height, (moment) => moment.curves[question]?.probs[label] ?? 0, colourOf(question, label), 0.2);
  }
  const middle = height > 60 ? 0.62 * height : height / 2 + 1;
  for (const { label, start, end } of leads) {
    // The name goes in the widest stretch that no decision's line crosses, if it fits there.
    const name = nameOf(question, label);
    const [left, right] = [Math.max(0, x(start)), x(end)];
    const edges = [left, ...marks.filter((mark) => left < mark && mark < right), right];
    const widths = edges.slice(1).map((edge, index) => edge - edges[index]);
    const widest = widths.indexOf(Math.max(...widths));
    const isWritten = caption(pen, [name], edges[widest], edges[widest + 1], middle);
    if (!isWritten) caption(pen, [name, label], left, right, middle);
  }
}

/**
 * @param {Scene} scene
 * @param {number} height
 */
function paintTurns({ pen, x, segments }, height) {
  for (const { start, end, speaker, language } of segments) {
    if (x(end) < 0) continue;
    const width = Math.max(1, x(Math.max(end, start + HOP_SECONDS)) - x(start) - 1);
    pen.fillStyle = resolve(colourOf("speaker", speaker));
    pen.fillRect(x(start), height - 3, width, 3);
    pen.globalAlpha = 0.28;
    pen.fillRect(x(start), 0, width, height);
    pen.globalAlpha = 1;
    const inFull = language ? `${speaker} · ${nameOf("language", language)}` : speaker;
    caption(pen, [inFull, speaker, speaker.replace("unknown-", "")], x(start), x(end), height / 2 - 1);
  }
}

/**
 * Writes the first of the texts that fits, so that no label depends on its colour. Returns whether one did.
 * @param {CanvasRenderingContext2D} pen
 * @param {string[]} texts
 * @param {number} left
 * @param {number} right
 * @param {number} y
 */
function caption(pen, texts, left, right, y) {
  const visibleLeft = Math.max(left, 0);
  const text = texts.find((one) => pen.measureText(one).width + 8 < right - visibleLeft);
  pen.fillStyle = resolve("var(--text)");
  pen.textAlign = "center";
  if (text) pen.fillText(text, (visibleLeft + right) / 2, y);
  return Boolean(text);
}
