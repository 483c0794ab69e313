// A past call's events in plain words.

import { capitalised, clock, nameOf, percent } from "./labels.js";

const MOST_SEGMENTS = 12;
/** @type {Record<Decision["reason"], string>} */
const REASONS = {
  confident: "it was sure enough",
  pause: "the caller had stopped talking",
  deadline: "time had run out",
  ended: "the call was over",
  "no-speech": "nobody had spoken in time",
  "no-audio": "no audio had come",
  changed: "the language had changed",
  asked: "the caller asked for it",
  said: "the caller said a rule's phrase",
  digits: "the caller pressed a rule's key",
};

/**
 * A sentence for each thing that a supervisor would want to know of it.
 * @param {StreamEvent} event
 * @returns {string[]}
 */
export function describe(event) {
  if (event.type === "status") return [`${capitalised(event.message)}.`];
  if (event.type === "decision") return [describeDecision(event)];
  if (event.type !== "end") return [];
  const { results, segments } = event;
  const whole = results.language ? `Over the whole call, ${leader(results.language)}.` : "No language was heard.";
  const parts = segments.slice(0, MOST_SEGMENTS).map(({ start, end, speaker, language }) => {
    return `${clock(start)}–${clock(end)} ${speaker}${language ? `, ${nameOf("language", language)}` : ""}`;
  });
  if (segments.length > MOST_SEGMENTS) parts.push(`${segments.length - MOST_SEGMENTS} more`);
  return [[whole, parts.join(" · ")].join(" ")];
}

/** @param {Decision} decision */
function describeDecision({ language, confidence, reason, route, guess, results }) {
  const outcome = language ? `${nameOf("language", language)} (${percent(confidence)})` : "No language";
  const best = !language && results.language ? ` The best was ${leader(results.language)}.` : "";
  const isOutside = guess && guess.language !== language && guess.probability >= 0.5 && reason !== "asked";
  const outside = isOutside ? ` Of all languages, it sounded most like ${nameOf("language", guess.language)}.` : "";
  return `${outcome}, because ${REASONS[reason]}. Route: ${route}.${best}${outside}`;
}

/** @param {Result} result */
function leader({ top, probs }) {
  return `${nameOf("language", top)} (${percent(probs[top])})`;
}
