// The languages that the browser's microphone and recordings are judged among.

import { clone, fill, find } from "./dom.js";
import { languageNames, nameOf } from "./labels.js";

const KEY = "earmark-candidates";
const MOST_NAMED = 2;

export class Candidates {
  #button = find(document, "#choose-languages");
  #dialog = find(document, "dialog#languages", HTMLDialogElement);
  #search = find(this.#dialog, "[type=search]", HTMLInputElement);
  #choices = find(this.#dialog, ".choices");
  #connection;

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {() => void} chosen
   */
  constructor(connection, chosen) {
    this.#connection = connection;
    this.#button.onclick = () => this.#open();
    this.#search.oninput = () => this.#filter();
    this.#search.onkeydown = (event) => {
      if (event.key !== "Enter" || !this.#search.value.trim()) return;
      event.preventDefault();
      this.#tickBestMatch();
    };
    find(this.#dialog, ".cancel").onclick = () => this.#dialog.close();
    find(this.#dialog, ".clear").onclick = () => this.#boxes.forEach((box) => (box.checked = false));
    find(this.#dialog, "form").onsubmit = () => {
      localStorage.setItem(KEY, this.#boxes.flatMap((box) => (box.checked ? box.value : [])).join());
      chosen();
    };
  }

  /** The daemon's own, until the user chooses. */
  get codes() {
    return localStorage.getItem(KEY)?.split(",").filter(Boolean) ?? this.#connection.status.candidates;
  }

  get query() {
    return { languages: this.codes.join() };
  }

  render() {
    const names = this.codes.map((code) => nameOf("language", code));
    fill(this.#button, {
      candidates: names.length > MOST_NAMED ? `${names.length} chosen` : names.join(", ") || "any",
    });
    this.#button.toggleAttribute("disabled", !languageNames.size);
  }

  get #boxes() {
    return [...this.#choices.querySelectorAll("input")];
  }

  #open() {
    const ticked = new Set(this.codes);
    const choices = [...languageNames]
      .sort((one, other) => Number(ticked.has(other[0])) - Number(ticked.has(one[0])) || one[1].localeCompare(other[1]))
      .map(([code, name]) => {
        const choice = clone("choice");
        fill(choice, { name, code });
        Object.assign(find(choice, "input"), { value: code, checked: ticked.has(code) });
        return choice;
      });
    this.#choices.replaceChildren(...choices);
    this.#search.value = "";
    this.#dialog.showModal();
  }

  /** The boxes that match the search, an exact code first. */
  get #matches() {
    const wanted = this.#search.value.trim().toLowerCase();
    const byName = this.#boxes.filter(({ value }) => nameOf("language", value).toLowerCase().startsWith(wanted));
    return [...this.#boxes.filter(({ value }) => value === wanted), ...byName];
  }

  #filter() {
    const matches = this.#matches;
    for (const box of this.#boxes) box.parentElement?.toggleAttribute("hidden", !matches.includes(box));
  }

  #tickBestMatch() {
    const [best] = this.#matches;
    if (!best) return;
    best.checked = true;
    this.#search.value = "";
    this.#filter();
    best.scrollIntoView({ block: "nearest" });
  }
}
