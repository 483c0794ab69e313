// Gets the token: from the address, or by asking.

import { token } from "./api.js";
import { fill, find } from "./dom.js";
import { capitalised } from "./labels.js";

export class Login {
  #dialog = find(document, "dialog#token", HTMLDialogElement);
  #isTrying = false;
  #connection;
  /** @type {((isGiven: boolean) => void)[]} The requests that wait for a token. */
  #waiting = [];

  /** @param {import("./connection.js").Connection} connection */
  constructor(connection) {
    this.#connection = connection;
    const address = new URL(location.href);
    const given = address.searchParams.get("token");
    if (given) {
      token.set(given);
      address.searchParams.delete("token");
      history.replaceState(null, "", address);
    }

    const input = find(this.#dialog, "input", HTMLInputElement);
    find(this.#dialog, "form").onsubmit = async () => {
      token.set(input.value.trim());
      input.value = "";
      this.#answer(true);
      this.#isTrying = true;
      await connection.check();
      this.#isTrying = false;
    };
    find(this.#dialog, ".cancel").onclick = () => this.#dialog.close();
    this.#dialog.onclose = () => {
      if (!this.#dialog.open) this.#answer(false);
      this.render();
    };
    token.ask = (why) => {
      this.#show(`${capitalised(why)}.`);
      return new Promise((resolve) => this.#waiting.push(resolve));
    };
  }

  render() {
    if (this.#connection.state === "locked" && !this.#isTrying) this.#show("It is EARMARK_TOKEN, or “token” in config.toml.");
  }

  /** @param {string} advice */
  #show(advice) {
    if (this.#dialog.open) return;
    fill(this.#dialog, { why: token.get() ? `That token was not accepted. ${advice}` : advice });
    find(this.#dialog, ".cancel").hidden = this.#connection.state === "locked";
    this.#dialog.showModal();
  }

  /** @param {boolean} isGiven */
  #answer(isGiven) {
    for (const resolve of this.#waiting.splice(0)) resolve(isGiven);
  }
}
