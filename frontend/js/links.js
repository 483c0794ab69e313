// The page's own addresses: `#VIEW/ARGUMENT?FILTERS`.

/** @typedef {{view: string, argument: string, filters: URLSearchParams}} Address */

/** @returns {Address} */
export function here() {
  const [, view, encoded = "", filters] = /^#?([^/?]*)(?:\/([^?]*))?(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this forgives a stray %.
  const argument = new URLSearchParams(`id=${encoded.replace(/[+&]/g, encodeURIComponent)}`).get("id") ?? "";
  return { view, argument, filters: new URLSearchParams(filters) };
}

/** @param {Partial<Address>} address */
export function linkTo({ view, argument, filters }) {
  const query = String(filters ?? "");
  return `#${view}${argument ? `/${encodeURIComponent(argument)}` : ""}${query && `?${query}`}`;
}

/**
 * Changes a part of the address at once, and gives the Back button no further step.
 * @param {Partial<Address>} part
 */
export function amend(part) {
  history.replaceState(null, "", linkTo({ ...here(), ...part }));
  dispatchEvent(new Event("hashchange"));
}

/** @param {string} id */
export function liveOf(id) {
  return linkTo({ view: "live", argument: id });
}

/** @param {string} id Of a stream, whose calls are searched for. */
export function historyOf(id) {
  return linkTo({ view: "history", filters: new URLSearchParams({ q: id }) });
}
