// A decision's parts in plain words.

import { nameOf } from "./labels.js";

/**
 * Without rules, a language is its own route, and there is nothing to explain.
 * @param {Decision} decision
 */
export function routeOf({ language, route, rule }) {
  if (rule === null && route !== language) return `${route} (the default: no rule matched)`;
  return rule ? `${route} (rule ${rule})` : `${route}`;
}

/** @param {Decision} decision */
export function choicesOf({ choices }) {
  return choices.map((code) => nameOf("language", code)).join(", ");
}

/** @param {Decision} decision Its language is `other` if they asked for one that is no candidate. */
export function askedFor({ language, guess }) {
  return nameOf("language", guess?.language ?? language ?? "other");
}
