// Labels and numbers as people read them.

/** @type {Map<string, string>} By code. The connection fills it. */
export const languageNames = new Map();

/** @type {Map<string, string[]>} All that the daemon takes for each code. The connection fills it. */
export const allLanguageNames = new Map();

/** The results that every daemon gives. Any other is from a model that the user trained. */
export const QUESTIONS = ["language", "gender", "age", "speaker"];

/** @type {Map<string, string[]>} The labels of each of the user's models. The streams fill it. */
export const customLabels = new Map();

export const PARTIAL = "A replica did not answer, so its calls are missing.";

/** Each one's code and name. */
export function languagesByName() {
  return [...languageNames].sort((one, other) => one[1].localeCompare(other[1]));
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {string} question The result's name, such as `language`.
 * @param {string} label
 */
export function nameOf(question, label) {
  if (question === "language") return languageNames.get(label) ?? capitalised(label);
  return question === "gender" ? capitalised(label) : label;
}

/** @param {number} share */
export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

/** @param {number | null} seconds */
export function brief(seconds) {
  return seconds === null ? "–" : `${seconds.toFixed(1)} s`;
}

/**
 * As `1:05` or `2:01:05`.
 * @param {number} seconds
 */
export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const parts = hours ? [hours, minutes, rest] : [minutes, rest];
  return parts.map((part, index) => String(part).padStart(index ? 2 : 1, "0")).join(":");
}

/** @param {number} seconds From a stream's start. Tenths matter only early on. */
export function timeInto(seconds) {
  return seconds < 60 ? brief(seconds) : clock(seconds);
}

const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {string} at */
export function dayAndTime(at) {
  return DAY_AND_TIME.format(new Date(at));
}

/** @param {string} at */
export function timeOfDay(at) {
  return TIME_OF_DAY.format(new Date(at));
}
