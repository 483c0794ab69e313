// Finds languages by their codes, their English names, their own names, or their names in the browser's language.

import { languageNames } from "./labels.js";

/** @type {Map<string, string[]>} By code. */
const spellings = new Map();

/** @param {string} text */
function plain(text) {
  return text
    .normalize("NFKD")
    .replace(/[\p{M}"'[\].]/gu, "")
    .trim()
    .toLowerCase();
}

/** @param {string} code */
function spellingsOf(code) {
  if (!spellings.has(code)) {
    const named = [code, navigator.language].map((locale) => new Intl.DisplayNames(locale, { type: "language" }).of(code));
    spellings.set(code, [languageNames.get(code), ...named].map((name) => plain(name ?? code)));
  }
  return spellings.get(code) ?? [];
}

/**
 * The codes of the languages that the text may mean, the likeliest first.
 * @param {string} text
 */
export function matching(text) {
  const wanted = plain(text);
  const codes = [...languageNames.keys()];
  const inFull = codes.filter((code) => spellingsOf(code).includes(wanted));
  const begun = codes.filter((code) => spellingsOf(code).some((name) => name.startsWith(wanted)));
  const withoutRegion = wanted.replace(/^([a-z]{2,3})[-_][a-z0-9]{2,4}$/, "$1");
  return [...codes.filter((code) => code === withoutRegion), ...inFull, ...begun];
}
