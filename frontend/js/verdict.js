// A result in a few words. Only an answer gets a colour; every other kind has a look of its own.

import { colourOf } from "./colours.js";
import { fill, find } from "./dom.js";
import { askedFor } from "./explanations.js";
import { nameOf, percent } from "./labels.js";

/**
 * @typedef {object} Verdict
 * @property {"answer" | "unsure" | "other" | "listening" | "none"} kind
 * @property {string} text
 * @property {string} [detail]
 * @property {string} [colour]
 */

/** @typedef {import("./stream.js").Stream} Stream */

export const SURE = 0.7;
const AGE_SPREAD = 2 / 3;
/** Each class's first and last year. */
export const AGES = new Map([
  ["child", [0, 12]],
  ["teens", [13, 19]],
  ["twenties", [20, 29]],
  ["thirties", [30, 39]],
  ["forties", [40, 49]],
  ["fifties", [50, 59]],
  ["sixties+", [60, Infinity]],
]);

/**
 * @param {string} question
 * @param {string | null} label
 * @returns {Verdict}
 */
export function labelVerdict(question, label) {
  if (label === null) return { kind: "unsure", text: "Not sure" };
  if (label === "other") return { kind: "other", text: "Other" };
  return { kind: "answer", text: nameOf(question, label), colour: colourOf(question, label) };
}

/**
 * @param {Stream} stream
 * @param {string} question
 * @returns {Verdict}
 */
export function verdictOn(stream, question) {
  const result = stream.results[question];
  if (!result) return absence(stream);
  if (question === "age") return ageVerdict(result);
  const share = result.probs[result.top];
  const leader = `${nameOf(question, result.top)} ${percent(share)}`;
  // Over a whole stream, a divided result can mean several voices or languages, and not doubt.
  if (share < SURE && stream.end && isDivided(stream.end, question)) {
    return { kind: "answer", text: question === "speaker" ? "Several" : "Mixed", detail: leader };
  }
  const isDecided = question === "language" && stream.decision?.language === result.top && share >= 0.5;
  if (share < SURE && !isDecided) return { kind: "unsure", text: "Not sure", detail: leader };
  return { ...labelVerdict(question, result.top), detail: percent(share) };
}

/**
 * @param {Stream} stream
 * @returns {Verdict}
 */
function absence({ isOpen, end, is_cut_off: isCutOff }) {
  if (isOpen) return { kind: "listening", text: "Listening" };
  if (isCutOff) return { kind: "none", text: "Cut off" };
  return { kind: "none", text: end?.speech_seconds === 0 ? "No speech" : "No result" };
}

/**
 * By the daemon's segments. The probabilities cannot tell, since one voice may resemble several enrolled ones.
 * @param {End} end
 * @param {string} question
 */
function isDivided({ mixed, segments }, question) {
  if (question !== "speaker" && question !== "gender") return question === "language" && mixed;
  return new Set(segments.flatMap((segment) => segment[question] ?? [])).size > 1;
}

/**
 * The narrowest run of ages that is likely enough. One class alone would claim more than a voice can tell.
 * @param {Result} result
 * @returns {Verdict}
 */
function ageVerdict({ probs }) {
  const classes = [...AGES];
  for (let width = 1; width < classes.length; width++) {
    const runs = classes.slice(width - 1).map((_, first) => classes.slice(first, first + width));
    const shares = runs.map((run) => run.reduce((sum, [label]) => sum + probs[label], 0));
    const share = Math.max(...shares);
    if (share < AGE_SPREAD) continue;
    const years = runs[shares.indexOf(share)].flatMap(([, bounds]) => bounds);
    const [first, last] = [Math.min(...years), Math.max(...years)];
    const text = last === Infinity ? `${first} or older` : first ? `${first} to ${last}` : `Under ${last + 1}`;
    return { kind: "answer", text, detail: percent(share), colour: colourOf("age", "") };
  }
  return { kind: "unsure", text: "Not sure" };
}

/**
 * What a router has been told.
 * @param {Stream} stream
 * @returns {Verdict}
 */
export function routingVerdict(stream) {
  const { decision } = stream;
  if (!decision || (stream.is_cut_off && decision.reason === "ended")) return absence(stream);
  const isNoCandidate = decision.reason === "asked" && decision.language === "other";
  return isNoCandidate ? { kind: "other", text: `Asked for ${askedFor(decision)}` } : decisionVerdict(decision);
}

/**
 * @param {Pick<Call, "language" | "reason" | "confidence">} decision
 * @returns {Verdict}
 */
export function decisionVerdict(decision) {
  if (!decision.reason) return { kind: "none", text: "No decision" };
  if (decision.reason === "no-speech") return { kind: "none", text: "No speech" };
  if (decision.reason === "digits" && !decision.language) return { kind: "none", text: "Key pressed" };
  if (decision.reason === "no-audio") return { kind: "none", text: "No audio" };
  return {
    ...labelVerdict("language", decision.language),
    detail:
      decision.reason === "remembered" ? "remembered" : decision.language ? percent(decision.confidence ?? 0) : "",
  };
}

/**
 * @param {HTMLElement} parent Holds a `.verdict`.
 * @param {Verdict} verdict
 */
export function showVerdict(parent, { kind, text, colour = "var(--neutral)" }) {
  fill(parent, { verdict: text });
  const { dataset } = find(parent, ".verdict");
  if (dataset.kind !== kind) dataset.kind = kind;
  parent.style.setProperty("--colour", colour);
}
