// What is wrong, above every view.

import { clone, find, syncChildren, withoutControls } from "./dom.js";
import { capitalised } from "./labels.js";

/** @typedef {{message: string, state: string, offersDemo?: boolean, isDismissible?: boolean}} Notice */

const MOST_REPORTED = 5;

export class Notices {
  /** @type {Notice[]} About what the user last tried. */
  #reported = [];
  /** @type {Set<string>} */
  #dismissed = new Set();
  #connection;
  #changed;

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {() => void} changed
   */
  constructor(connection, changed) {
    this.#connection = connection;
    this.#changed = changed;
  }

  /** @param {string} message */
  report(message, offersDemo = false) {
    this.#add({ message, state: "failed", offersDemo, isDismissible: true });
  }

  /** @param {string} message Of something that went well. */
  tell(message) {
    this.#add({ message, state: "ok", isDismissible: true });
  }

  clear() {
    this.#reported = [];
    this.#changed();
  }

  render() {
    const notices = [...this.#conditions(), ...this.#reported];
    syncChildren(
      find(document, "#notices"),
      notices.filter(({ message }) => !this.#dismissed.has(message)).map((notice) => [notice.message, notice]),
      () => clone("notice"),
      (box, { message, state, offersDemo, isDismissible }) => {
        const text = find(box, "span");
        if (!text.hasChildNodes()) text.append(...withCode(message));
        box.dataset.state = state;
        find(box, "[data-action=demo]").hidden = !offersDemo;
        const dismiss = find(box, ".dismiss");
        dismiss.hidden = !isDismissible;
        dismiss.onclick = () => {
          this.#dismissed.add(message);
          this.#changed();
        };
      },
    );
  }

  /** @param {Notice} notice */
  #add(notice) {
    this.#reported = [...this.#reported, notice].slice(-MOST_REPORTED);
    this.#dismissed.delete(notice.message);
    this.#changed();
  }

  /** @returns {Notice[]} */
  #conditions() {
    const { state, refusal, status } = this.#connection;
    if (state === "stale") {
      const message = `No connection to the daemon${refusal && ` (${refusal})`}. What you see is stale. Reconnecting…`;
      return [{ message, state: "failed" }];
    }
    return Object.entries(status.parts)
      .filter(([, condition]) => condition.state !== "ok")
      .map(([part, condition]) => ({
        message: capitalised(condition.message),
        state: condition.state,
        offersDemo: condition.state === "failed" && /^mic($|:)/.test(part),
        isDismissible: part !== "language",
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
