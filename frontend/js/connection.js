// Keeps the store in step with the daemon, through restarts, sleep and broken networks.

import { lacksToken, openSocket, PATIENCE_MS, poll, Refusal } from "./api.js";
import { allLanguageNames, languageNames } from "./labels.js";

const CHECK_MS = 2000;
/** The daemon sends something every second, but a socket can die without closing. */
const QUIET_MS = 10_000;

/** @param {string} path */
async function get(path) {
  return (await poll(path)).json();
}

export class Connection {
  /** @type {"connecting" | "live" | "stale" | "locked"} */
  state = "connecting";
  /** Why it is not live, if the daemon or a proxy said. */
  refusal = "";
  /** @type {DaemonStatus} */
  status = { parts: {}, candidates: [], lines: [], routes: [] };
  /** How many times it has connected. */
  count = 0;

  /** @type {WebSocket | undefined} */
  #socket;
  #heardAt = 0;
  /** @type {Promise<void> | undefined} */
  #checking;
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

  /** It differs whenever other daemons would answer than before. */
  get reach() {
    return `${this.count} ${this.#store.otherReplicas}`;
  }

  check() {
    return (this.#checking ??= this.#check().finally(() => (this.#checking = undefined)));
  }

  /** With a new token. */
  async renew() {
    await this.#checking;
    this.#hangUp();
    await this.check();
  }

  async #check() {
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
      this.state = lacksToken(error) ? "locked" : "stale";
      this.refusal = error instanceof Refusal ? error.message : "";
    }
    this.#changed();
  }

  async #connect() {
    this.#hangUp();
    const socket = (this.#socket = openSocket("v1/events", { overview: "true" }));
    await new Promise((resolve, reject) => {
      socket.onmessage = ({ data }) => {
        this.#heardAt = performance.now();
        this.#store.hear(JSON.parse(data), socket);
        this.#changed();
        resolve(undefined);
      };
      socket.onclose = () => {
        [this.#socket, this.state] = [undefined, "stale"];
        this.#changed();
        reject();
      };
      setTimeout(reject, PATIENCE_MS);
    });
    this.count++;
  }

  #hangUp() {
    if (this.#socket) this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = undefined;
  }
}
