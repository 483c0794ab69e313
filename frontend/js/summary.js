// Calls by language, route and hour.

import { colourOf } from "./colours.js";
import { clone, fill, find, syncChildren } from "./dom.js";
import { brief, dayAndTime, nameOf, percent } from "./labels.js";

/**
 * @param {HTMLElement} root
 * @param {Summary} [summary] Without one, nothing is shown.
 */
export function showSummary(root, summary) {
  const { all, languages = {}, routes = {}, hours = {} } = summary ?? {};
  fill(root, {
    calls: all?.calls.toLocaleString("en") ?? "–",
    undecided: all?.calls ? percent(all.undecided) : "–",
    mean: all?.calls ? brief(all.mean_wait_seconds) : "–",
  });
  /** @param {Record<string, Figures>} groups */
  const commonestFirst = (groups) => Object.entries(groups).sort((one, other) => other[1].calls - one[1].calls);
  showGroups(find(root, ".by-language"), commonestFirst(languages), (code) =>
    code === "none" ? ["Undecided", "var(--neutral)"] : [nameOf("language", code), colourOf("language", code)],
  );
  showGroups(find(root, ".by-route"), commonestFirst(routes), (route) => [route, "var(--accent)"]);
  showGroups(find(root, ".by-hour"), Object.entries(hours).reverse(), (hour) => [dayAndTime(hour), "var(--accent)"]);
}

/**
 * @param {HTMLElement} body
 * @param {[string, Figures][]} groups
 * @param {(key: string) => [string, string]} nameAndColour
 */
function showGroups(body, groups, nameAndColour) {
  const most = Math.max(...groups.map(([, { calls }]) => calls));
  syncChildren(
    body,
    groups,
    () => clone("group"),
    (row, { calls, undecided, mean_wait_seconds: wait }, key) => {
      const [name, colour] = nameAndColour(key);
      fill(row, { name, count: calls.toLocaleString("en"), share: percent(undecided), wait: brief(wait) });
      row.style.setProperty("--share", String(calls / most));
      row.style.setProperty("--colour", colour);
    },
  );
}
