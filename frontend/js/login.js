// Gets tokens: from the address, or by asking. Each one adds its rights to those of the others.

import { explain, isToken, tokens } from "./api.js";
import { fill, find } from "./dom.js";
import { capitalised } from "./labels.js";

export class Login {
  #dialog = find(document, "dialog#token", HTMLDialogElement);
  #input = find(this.#dialog, "input", HTMLInputElement);
  /** @type {((isGiven: boolean) => void)[]} The requests that wait for a token. */
  #waiting = [];
  #why = "";
  /** @type {Set<string>} The reasons for which the visitor had none to give. They are not asked again. */
  #declined = new Set();
  #page;

  /** @param {import("./main.js").Page} page */
  constructor(page) {
    this.#page = page;
    const address = new URL(location.href);
    if (address.searchParams.has("token")) {
      address.searchParams.getAll("token").forEach(tokens.add);
      address.searchParams.delete("token");
      history.replaceState(null, "", address);
    }

    find(this.#dialog, "form").onsubmit = (event) => {
      event.preventDefault();
      this.#try(this.#input.value.trim());
    };
    find(this.#dialog, ".cancel").onclick = () => this.#dialog.close();
    this.#dialog.onclose = () => {
      if (this.#dialog.open) return;
      if (this.#waiting.length) this.#declined.add(this.#why);
      this.#answer(false);
      this.render();
    };
    tokens.ask = async (why) => {
      if (this.#declined.has(why)) return false;
      this.open(why);
      return new Promise((resolve) => this.#waiting.push(resolve));
    };
  }

  render() {
    const { state, refusal } = this.#page.connection;
    if (state === "locked")
      this.open(`${refusal}. The one that opens everything is EARMARK_TOKEN, or “token” in config.toml`);
  }

  open(why = "a token adds its rights to those that this tab already has") {
    if (this.#dialog.open) return;
    this.#why = why;
    fill(this.#dialog, { why: `${capitalised(why)}.`, refused: "" });
    find(this.#dialog, ".cancel").hidden = this.#page.connection.state === "locked";
    this.#dialog.showModal();
  }

  /** @param {string} token */
  async #try(token) {
    const { connection, notices } = this.#page;
    this.#input.value = "";
    try {
      if (!(await isToken(token))) return fill(this.#dialog, { refused: "That token was not accepted." });
    } catch (error) {
      return fill(this.#dialog, { refused: `That token could not be checked: ${explain(error)}.` });
    }
    tokens.add(token);
    this.#declined.clear();
    notices.clearRefusals();
    await connection.renew();
    this.#dialog.close();
    this.#answer(true);
  }

  /** @param {boolean} isGiven */
  #answer(isGiven) {
    for (const resolve of this.#waiting.splice(0)) resolve(isGiven);
  }
}
