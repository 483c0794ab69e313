// Keeps the store in step with the daemon, through restarts, sleep and broken networks.

import { openSocket, PATIENCE_MS, poll, Refusal } from "./api.js";
import { allLanguageNames, languageNames } from "./labels.js";

const CHECK_MS = 2000;
/** A socket can die without closing, and then looks just like a quiet one. So a quiet one is replaced. */
const QUIET_MS = 10_000;

/** @param {string} path */
async function get(path) {
  return (await poll(path)).json();
}

export class Connection {
  /** @type {"connecting" | "live" | "stale" | "locked"} */
  state = "connecting";
  /** Why it is stale, if the daemon or a proxy said. */
  refusal = "";
  /** @type {DaemonStatus} */
  status = { parts: {}, candidates: [] };

  /** @type {WebSocket | undefined} */
  #socket;
  #heardAt = 0;
  #isChecking = false;
  #store;
  #changed;

  /**
   * @param {import("./store.js").Store} store
   * @param {() => void} changed
   */
  constructor(store, changed) {
    this.#store = store;
    this.#changed = changed;
    setInterval(() => this.state === "locked" || this.check(), CHECK_MS);
    // Timers crawl in a background tab.
    document.addEventListener("visibilitychange", () => this.check());
    addEventListener("online", () => this.check());
  }

  async check() {
    if (this.#isChecking) return;
    this.#isChecking = true;
    try {
      this.status = await get("v1/status");
      if (!languageNames.size) {
        for (const [code, names] of Object.entries(await get("v1/languages?all_names=true"))) {
          languageNames.set(code, names[0]);
          allLanguageNames.set(code, names);
        }
      }
      if (!this.#socket || performance.now() - this.#heardAt > QUIET_MS) await this.#connect();
      this.state = this.#socket ? "live" : "stale";
      this.refusal = "";
    } catch (error) {
      this.#hangUp();
      const needsToken = error instanceof Refusal && (error.status === 401 || error.message.includes("tokens.events"));
      this.state = needsToken ? "locked" : "stale";
      this.refusal = error instanceof Refusal ? error.message : "";
    }
    this.#isChecking = false;
    this.#changed();
  }

  async #connect() {
    this.#hangUp();
    const wereOpen = [...this.#store.open.values()];
    const socket = (this.#socket = openSocket("v1/events"));
    socket.onmessage = ({ data }) => {
      this.#heardAt = performance.now();
      this.#store.hear(JSON.parse(data));
      this.#changed();
    };
    await new Promise((resolve, reject) => {
      socket.onopen = resolve;
      socket.onerror = reject;
      setTimeout(reject, PATIENCE_MS);
    });
    socket.onclose = () => {
      this.#socket = undefined;
      this.state = "stale";
      this.#changed();
    };
    this.#heardAt = performance.now();
    this.#store.catchUp(await get("v1/streams"), wereOpen);
  }

  #hangUp() {
    if (this.#socket) this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = undefined;
  }
}
