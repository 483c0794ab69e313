// A label has the same colour in every stream, view and browser.

import { customLabels } from "./labels.js";

const HUES = 8;
/** The first eight have a hue each. Any other shares one, and its line is dashed. */
const COMMON_LANGUAGES = "en es fr de it ar ur ko zh hi ja pt ru tr".split(" ");
/** English and Spanish meet every other language, so their hues are not shared. */
const UNSHARED_HUES = 2;

/** @type {Map<string, number>} Each enrolled name's place in the daemon's list, so that any eight in a row differ. */
export const voiceNumbers = new Map();

/** @param {string} name A name that the page knows only from a recording takes the first free number. */
function voiceNumber(name) {
  const taken = new Set(voiceNumbers.values());
  for (let number = 0; !voiceNumbers.has(name); number++) if (!taken.has(number)) voiceNumbers.set(name, number);
  return voiceNumbers.get(name) ?? 0;
}

/** @param {string} text */
function hash(text) {
  return [...text].reduce((sum, letter) => (31 * sum + letter.charCodeAt(0)) % 1009, 0);
}

/**
 * @param {string} question
 * @param {string} label
 */
function rank(question, label) {
  if (question === "language" && COMMON_LANGUAGES.includes(label)) return COMMON_LANGUAGES.indexOf(label);
  const place = customLabels.get(question)?.indexOf(label) ?? -1;
  if (place >= 0) return place;
  if (question !== "speaker") return HUES + hash(label);
  const unknown = /^unknown-(\d+)$/.exec(label);
  // Unknown voices take the hues from the far end, away from the enrolled ones.
  return unknown ? HUES - 1 - ((Number(unknown[1]) - 1) % HUES) : voiceNumber(label) % HUES;
}

/**
 * @param {string} question
 * @param {string} label
 * @returns {string} A CSS variable's value.
 */
export function colourOf(question, label) {
  if (label === "other" || label === "(removed)") return "var(--neutral)";
  if (question === "gender") return `var(--${label})`;
  if (question === "age") return "var(--accent)";
  const place = rank(question, label);
  return `var(--hue-${place < HUES ? place : UNSHARED_HUES + ((place - HUES) % (HUES - UNSHARED_HUES))})`;
}

/**
 * @param {string} question
 * @param {string} label
 */
export function isDashed(question, label) {
  return (question === "language" || customLabels.has(question)) && label !== "other" && rank(question, label) >= HUES;
}

/** @type {Map<string, string>} */
const resolved = new Map();

/**
 * A CSS colour as a canvas needs it, in the present theme.
 * @param {string} colour
 */
export function resolve(colour) {
  const key = `${document.documentElement.dataset.theme} ${colour}`;
  if (!resolved.has(key)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = colour;
    resolved.set(key, getComputedStyle(probe).color);
    probe.remove();
  }
  return resolved.get(key) ?? colour;
}
