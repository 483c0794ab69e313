// A past call's events in plain words: what a supervisor would want to know of it.

import { askedFor, choicesOf, routeOf } from "./explanations.js";
import { brief, capitalised, clock, nameOf, percent, timeInto } from "./labels.js";

/** @typedef {{when: string, text: string, kind: string}} Line */

const MOST_SEGMENTS = 12;
/** With less, an undecided call is explained by that alone. */
const ENOUGH_SPEECH_SECONDS = 2;
/** @type {Record<Exclude<Decision["reason"], "asked">, string>} */
const REASONS = {
  confident: "it was sure enough",
  pause: "the caller had stopped talking",
  deadline: "time had run out",
  ended: "the call was over",
  "no-speech": "nobody had spoken in time",
  "no-audio": "no audio had come",
  changed: "the language had changed",
  said: "the caller said a rule's phrase",
  digits: "the caller pressed a rule's key",
  menu: "the caller chose it in the attendant's menu",
  remembered: "that was this number's language before, and the caller said too little",
};
const UNSURE =
  "The answer to the attendant's greeting left the language unclear, so it went on to ask again or to play its menu.";
const EITHER = new Intl.ListFormat("en-GB", { type: "disjunction" });
const ALL = new Intl.ListFormat("en-GB");

/**
 * @param {CallDetails} call
 * @param {boolean} isOpen
 * @returns {Line[]}
 */
export function storyOf(call, isOpen) {
  const lines = call.events.flatMap((event) => {
    const when = event.type === "end" ? "End" : timeInto(event.time);
    return describe(event, call).map((text, index) =>
      index ? { when: "", text, kind: "detail" } : { when, text, kind: event.type },
    );
  });
  if (call.seconds !== null) return lines;
  const text = isOpen
    ? "The call is still open."
    : "The call has no end on record, so the daemon that heard it has died.";
  return [...lines, { when: "", text, kind: "end" }];
}

/**
 * @param {StreamEvent} event
 * @param {CallDetails} call
 * @returns {string[]}
 */
function describe(event, call) {
  if (event.type === "start") return event.line ? [`The call came in on the line ${event.line}.`] : [];
  if (event.type === "status") return [event.code === "unsure" ? UNSURE : `${capitalised(event.message)}.`];
  if (event.type === "end")
    return [call.is_cut_off ? "The call was cut off, so it has no final results." : describeEnd(event)];
  if (event.type !== "decision") return [];
  const rules = call.passed_rules.filter(({ decision }) => decision === event.seq);
  return [describeDecision(event, call.is_cut_off && event.reason === "ended"), ...describeRules(rules, event)];
}

/** @param {End} end */
function describeEnd({ results, segments }) {
  const whole = results.language
    ? `Over the whole call, ${leader("language", results.language)}.`
    : "No language was heard.";
  const parts = segments.slice(0, MOST_SEGMENTS).map(({ start, end, speaker, language }) => {
    return `${clock(start)}–${clock(end)} ${speaker}${language ? `, ${nameOf("language", language)}` : ""}`;
  });
  if (segments.length > MOST_SEGMENTS) parts.push(`${segments.length - MOST_SEGMENTS} more`);
  return `${whole} ${parts.join(" · ")}`;
}

/**
 * @param {Decision} decision
 * @param {boolean} isCutOff
 */
function describeDecision(decision, isCutOff) {
  const { language, confidence, reason, guess, choices, results, speech_seconds: speech } = decision;
  const route = `Route: ${routeOf(decision)}.`;
  if (reason === "asked") return `The caller asked for ${askedFor(decision)}. ${route}`;
  const outcome = language ? `${nameOf("language", language)} (${percent(confidence)})` : "No language";
  const isShort =
    !language && !isCutOff && ["pause", "deadline", "ended"].includes(reason) && speech < ENOUGH_SPEECH_SECONDS;
  const isOutside = guess && guess.language !== language && guess.probability >= 0.5;
  const sentences = [
    `${outcome}, because ${isCutOff ? "the call was cut off" : REASONS[reason]}.`,
    route,
    isShort && (speech ? `There was too little speech: only ${brief(speech)}.` : "There was no speech."),
    !language && results.language && `The best was ${leader("language", results.language)}.`,
    choices.length && `Choices to offer: ${choicesOf(decision)}.`,
    isOutside && `Of all languages, it sounded most like ${nameOf("language", guess.language)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/**
 * Those for other languages share one sentence, since there may be dozens.
 * @param {PassedRule[]} rules
 * @param {Decision} decision
 */
function describeRules(rules, decision) {
  const name = (/** @type {PassedRule} */ { rule, route }) => `${rule} (${route})`;
  const elsewhere = rules.filter(({ unmet }) => unmet.some((condition) => condition.name === "language"));
  const sentences = rules
    .filter((rule) => !elsewhere.includes(rule))
    .map(
      (rule) =>
        `Rule ${name(rule)} needs ${rule.unmet.map((one) => describeCondition(one, rule, decision)).join("; it also needs ")}.`,
    );
  if (!elsewhere.length) return sentences;
  const subject =
    elsewhere.length > 1 ? `Rules ${ALL.format(elsewhere.map(name))} need` : `Rule ${name(elsewhere[0])} needs`;
  return [...sentences, `${subject} ${decision.language ? "another language" : "a language"}.`];
}

/**
 * @param {PassedRule["unmet"][0]} condition
 * @param {PassedRule} rule
 * @param {Decision} decision
 */
function describeCondition({ name, wanted }, { min_probability: least }, { confidence, reason, guess, results }) {
  if (typeof wanted === "number") return `a confidence of ${exactly(wanted)}, and it was ${exactly(confidence)}`;
  if (typeof wanted === "boolean")
    return wanted ? "a caller who mixes languages" : "a caller who keeps to one language";
  if (name === "reason") return `the reason ${EITHER.format(wanted)}, and it was ${reason}`;
  const question = name === "guess" ? "language" : name;
  const result =
    name === "guess" ? guess && { top: guess.language, probs: { [guess.language]: guess.probability } } : results[name];
  const labels = EITHER.format(wanted.map((label) => nameOf(question, label)));
  const found = result ? `it was ${leader(question, result)}` : "there was no result";
  return `the ${name} ${labels} at over ${percent(least)}, and ${found}`;
}

/** @param {number} share Whole percentages could show a confidence as equal to the one that it missed. */
function exactly(share) {
  return `${Number((100 * share).toFixed(2))}%`;
}

/**
 * @param {string} question
 * @param {Result} result
 */
function leader(question, { top, probs }) {
  return `${nameOf(question, top)} (${percent(probs[top])})`;
}
