// What outlasts a reload but not its tab. Daemons behind one proxy are told apart by the page's path.

/** @template T */
export class TabStorage {
  #key;

  /** @param {string} name */
  constructor(name) {
    this.#key = `earmark-${name} ${location.pathname}`;
  }

  /** @returns {T | undefined} */
  get() {
    return JSON.parse(sessionStorage.getItem(this.#key) ?? "null") ?? undefined;
  }

  /** @param {T} value It throws if the browser has no room for this. */
  set(value) {
    sessionStorage.setItem(this.#key, JSON.stringify(value));
  }

  clear() {
    sessionStorage.removeItem(this.#key);
  }
}
