// The page's own addresses.

/** @param {string} id */
export function linkTo(id) {
  return `#live/${encodeURIComponent(id)}`;
}

/** @param {string} id Of a stream, whose calls are searched for. */
export function historyOf(id) {
  return `#history/${encodeURIComponent(`?${id}`)}`;
}
