// The one place for failures and outcomes. It stays in sight, and moves into a dialog that would cover it.

import { explain, isTemporary, lacksToken } from "./api.js";
import { clone, find, syncChildren, withoutControls } from "./dom.js";
import { capitalised } from "./labels.js";

/**
 * @typedef {object} Notice
 * @property {string} message
 * @property {string} state
 * @property {"demo" | "token"} [offer] The action of a button beside it.
 * @property {boolean} [isPermanent] It cannot be dismissed.
 * @property {boolean} [isOutage] It is over once the daemon is back.
 */

export class Notices {
  #root = find(document, "#notices");
  /** @type {Map<string, Notice>} Each job's latest outcome. */
  #outcomes = new Map();
  /** @type {Set<string>} Of the daemon's conditions. */
  #dismissed = new Set();
  #wasStale = false;
  #connection;
  #changed;

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {() => void} changed
   */
  constructor(connection, changed) {
    this.#connection = connection;
    this.#changed = changed;
    for (const dialog of document.querySelectorAll("dialog")) {
      new MutationObserver(() => this.render()).observe(dialog, { attributeFilter: ["open"] });
    }
  }

  /**
   * Does a job, and returns whether it worked. Its failure is shown until it is tried again.
   * @param {string} job
   * @param {string} failure What did not happen.
   * @param {() => Promise<unknown>} work
   */
  async attempt(job, failure, work) {
    this.clear(job);
    try {
      await work();
      return true;
    } catch (error) {
      this.fail(job, failure, error);
      return false;
    }
  }

  /**
   * @param {string} job
   * @param {string} failure
   * @param {unknown} error
   */
  fail(job, failure, error) {
    const offer = lacksToken(error) ? "token" : undefined;
    this.#set(job, { message: `${failure}: ${explain(error)}.`, state: "failed", offer, isOutage: isTemporary(error) });
  }

  /**
   * @param {string} job
   * @param {string} message
   * @param {Notice["offer"]} [offer]
   */
  warn(job, message, offer) {
    this.#set(job, { message, state: "failed", offer });
  }

  /**
   * @param {string} job
   * @param {string} message Of something that went well.
   */
  tell(job, message) {
    this.#set(job, { message, state: "ok" });
  }

  /** @param {string} job Those whose names begin with it go too. */
  clear(job) {
    this.#drop((_, name) => name.startsWith(job));
  }

  /** Once another token has been entered. */
  clearRefusals() {
    this.#drop(({ offer }) => offer === "token");
  }

  render() {
    const isStale = this.#connection.state === "stale";
    if (this.#wasStale && !isStale) this.#drop(({ isOutage }) => isOutage);
    this.#wasStale = isStale;

    const dialog = document.querySelector("dialog[open]:not(#token)");
    const host = dialog ?? find(document, "main");
    if (this.#root.parentElement !== host) host.prepend(this.#root);

    const conditions = this.#conditions();
    this.#dismissed = new Set(conditions.map(({ message }) => message).filter((one) => this.#dismissed.has(one)));
    const shown = dialog && !isStale ? [] : conditions.filter(({ message }) => !this.#dismissed.has(message));
    syncChildren(
      this.#root,
      [...this.#outcomes.values(), ...shown].map((notice) => [notice.message, notice]),
      () => clone("notice"),
      (box, notice) => this.#show(box, notice),
    );
  }

  /**
   * @param {HTMLElement} box
   * @param {Notice} notice
   */
  #show(box, { message, state, offer, isPermanent = false }) {
    const text = find(box, "span");
    if (text.hasChildNodes()) return;
    text.append(...withCode(message));
    box.dataset.state = state;
    for (const action of ["demo", "token"]) find(box, `[data-action=${action}]`).hidden = offer !== action;
    const dismiss = find(box, ".dismiss");
    dismiss.hidden = isPermanent;
    dismiss.onclick = () => {
      this.#dismissed.add(message);
      this.#drop((notice) => notice.message === message);
      this.#changed();
    };
  }

  /**
   * @param {string} job
   * @param {Notice} notice
   */
  #set(job, notice) {
    this.#outcomes.set(job, notice);
    this.#changed();
  }

  /** @param {(notice: Notice, job: string) => unknown} isOver */
  #drop(isOver) {
    for (const [job, notice] of this.#outcomes) {
      if (isOver(notice, job) && this.#outcomes.delete(job)) this.#changed();
    }
  }

  /** @returns {Notice[]} */
  #conditions() {
    const { state, refusal, status } = this.#connection;
    if (state === "stale") {
      const message = `No connection to the daemon${refusal && ` (${refusal})`}. What you see is stale. Reconnecting…`;
      return [{ message, state: "failed", isPermanent: true }];
    }
    return Object.entries(status.parts)
      .filter(([, condition]) => condition.state !== "ok")
      .map(([part, condition]) => ({
        message: capitalised(condition.message),
        state: condition.state,
        offer: condition.state === "failed" && /^mic($|:)/.test(part) ? "demo" : undefined,
        isPermanent: part === "language",
      }));
  }
}

/**
 * The daemon's messages put commands between backticks.
 * @param {string} message
 */
function withCode(message) {
  return withoutControls(message)
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part));
}
