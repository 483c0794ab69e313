// A card for each of a stream's results, with every class's probability.

import { colourOf } from "./colours.js";
import { clone, fill, find, syncChildren } from "./dom.js";
import { askedFor, choicesOf, routeOf } from "./explanations.js";
import { capitalised, nameOf, percent, QUESTIONS, timeInto } from "./labels.js";
import { AGES, showVerdict, verdictOn } from "./verdict.js";

/** @typedef {import("./stream.js").Stream} Stream */

/** While a stream is open its cards keep their height, so that nothing jumps. */
const LIVE_ROWS = new Map([["language", 5]]);
const USUAL_LIVE_ROWS = 3;
const MOST_ROWS = 7;
const VERBS = new Map([
  ["changed", "Changed to"],
  ["asked", "Asked for"],
  ["menu", "Chose"],
]);
const TRIGGERS = new Map([
  ["said", "Said a rule's phrase"],
  ["digits", "Pressed a key"],
]);

/**
 * @param {HTMLElement} root
 * @param {Stream} stream
 * @param {boolean} [hasLanguageModel]
 */
export function showReadout(root, stream, hasLanguageModel = true) {
  const questions = [...QUESTIONS, ...Object.keys(stream.results)];
  syncChildren(
    root,
    questions.map((question) => [question, stream.results[question]]),
    () => clone("card"),
    (card, result, question) => {
      const isMissing = question === "language" && !result && !hasLanguageModel;
      /** @type {import("./verdict.js").Verdict} */
      const verdict = isMissing ? { kind: "none", text: "Unavailable" } : verdictOn(stream, question);
      showVerdict(card, verdict);
      fill(card, {
        title: capitalised(question),
        detail: verdict.detail ?? "",
        note: question === "language" && !isMissing ? decisionNote(stream) : "",
      });
      const isNameable = question === "speaker" && stream.isOpen && stream.unnamedVoices.includes(result?.top ?? "");
      find(card, "[data-action=voices]").hidden = !isNameable;
      const most = stream.isOpen ? (LIVE_ROWS.get(question) ?? USUAL_LIVE_ROWS) : MOST_ROWS;
      showBars(find(card, ".bars"), question, rows(question, result?.probs ?? {}, most));
    },
  );
}

/**
 * @param {string} question
 * @param {Record<string, number>} probs
 * @param {number} most
 * @returns {[string, number | undefined][]}
 */
function rows(question, probs, most) {
  const fixed = question === "age" ? [...AGES.keys()] : question === "gender" ? ["female", "male"] : null;
  if (fixed) return fixed.map((label) => [label, probs[label]]);
  return Object.entries(probs)
    .sort((one, other) => other[1] - one[1])
    .slice(0, most);
}

/**
 * @param {HTMLElement} list
 * @param {string} question
 * @param {[string, number | undefined][]} shares
 */
function showBars(list, question, shares) {
  // Ages are a broad spread, which would look flat on a scale up to 1.
  const fullScale = question === "age" ? Math.max(0.4, ...shares.map(([, share]) => share ?? 0)) : 1;
  syncChildren(
    list,
    shares,
    () => clone("bar"),
    (bar, share, label) => {
      const name = question === "age" ? decade(label) : nameOf(question, label);
      fill(bar, { label: name, share: share === undefined ? "–" : percent(share) });
      bar.classList.toggle("negligible", (share ?? 0) < 0.005);
      bar.style.setProperty("--share", String((share ?? 0) / fullScale));
      bar.style.setProperty("--colour", colourOf(question, label));
    },
  );
}

/** @param {string} age */
function decade(age) {
  const [first, last] = AGES.get(age) ?? [];
  return first < 20 ? age : last === Infinity ? `${first}+` : `${first}s`;
}

/** @param {Stream} stream */
function decisionNote({ decision, update, isOpen }) {
  if (!decision) return isOpen ? "No decision yet" : "";
  const { language, reason, guess, choices, route, time } = decision;
  const when = timeInto(time);
  const name = reason === "asked" ? askedFor(decision) : language && nameOf("language", language);
  const spoken = name
    ? `${VERBS.get(reason) ?? "Decided on"} ${name} at ${when}`
    : `Undecided at ${when}${reason.startsWith("no-") ? `: ${reason.replace("-", " ")}` : ""}`;
  const outcome = TRIGGERS.has(reason) ? `${TRIGGERS.get(reason)} at ${when}` : spoken;
  const isUnnamed = reason !== "asked" && (!language || language === "other");
  const perhaps = isUnnamed && guess && `perhaps ${nameOf("language", guess.language)} (${percent(guess.probability)})`;
  const offer = choices.length && `choices: ${choicesOf(decision)}`;
  return [outcome, perhaps, offer, route && `route ${routeOf(decision)}`, isOpen && update?.mixed && "mixing languages"]
    .filter(Boolean)
    .join(" · ");
}
