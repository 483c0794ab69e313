// Finds languages by their codes, the daemon's names for them, or their names in the browser's language.

import { allLanguageNames } from "./labels.js";

/** @type {Map<string, string[]>} By code. */
const spellings = new Map();

/** @param {string} text */
function plain(text) {
  return text
    .normalize("NFKD")
    .replace(/[\p{M}"'’‘ʻʼ[\].]/gu, "")
    .trim()
    .toLowerCase();
}

/** @param {string} code */
function spellingsOf(code) {
  if (!spellings.has(code)) {
    const local = new Intl.DisplayNames(navigator.language, { type: "language" }).of(code) ?? code;
    spellings.set(code, [...(allLanguageNames.get(code) ?? []), local].map(plain));
  }
  return spellings.get(code) ?? [];
}

/**
 * The codes of the languages whose code or whole name the text is.
 * @param {string} text
 */
export function inFull(text) {
  const wanted = plain(text);
  const codes = [...allLanguageNames.keys()];
  const withoutRegion = wanted.replace(/^([a-z]{2,3})[-_][a-z0-9]{2,4}$/, "$1");
  return [
    ...codes.filter((code) => code === withoutRegion),
    ...codes.filter((code) => spellingsOf(code).includes(wanted)),
  ];
}

/**
 * The codes of the languages that the text may mean, the likeliest first.
 * @param {string} text
 */
export function matching(text) {
  const wanted = plain(text);
  const codes = [...allLanguageNames.keys()];
  // "Can" is Cantonese before it is Canadian French.
  const begunInEnglish = codes.filter((code) => spellingsOf(code)[0].startsWith(wanted));
  const begun = codes.filter((code) => spellingsOf(code).some((name) => name.startsWith(wanted)));
  return [...inFull(text), ...begunInEnglish, ...begun];
}
