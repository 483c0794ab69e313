// Gets the token: from the address, or by asking.

import { token } from "./api.js";
import { fill, find } from "./dom.js";

export class Login {
  #dialog = find(document, "dialog#token", HTMLDialogElement);
  #isTrying = false;
  #connection;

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
      this.#isTrying = true;
      await connection.check();
      this.#isTrying = false;
    };
    this.#dialog.onclose = () => this.render();
  }

  render() {
    if (this.#connection.state !== "locked" || this.#dialog.open || this.#isTrying) return;
    const why = token.get() ? "That token was not accepted." : "It is EARMARK_TOKEN, or “token” in config.toml.";
    fill(this.#dialog, { why });
    this.#dialog.showModal();
  }
}
