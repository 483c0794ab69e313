// The languages that the browser's microphone and recordings are judged among.

import { clone, fill, find } from "./dom.js";
import { languageNames, languagesByName, nameOf } from "./labels.js";
import { inFull, matching } from "./language-search.js";

const KEY = "earmark-candidates";
const MOST_NAMED = 2;
const SEPARATORS = /[,;\n\t،、，]/;

export class Candidates {
  #button = find(document, "#choose-languages");
  #dialog = find(document, "dialog#languages", HTMLDialogElement);
  #search = find(this.#dialog, "[type=search]", HTMLInputElement);
  #choices = find(this.#dialog, ".choices");
  /** A box was ticked by hand since the last typing, so the text has served as a search. */
  #wasSearch = false;
  #connection;

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {() => void} chosen
   */
  constructor(connection, chosen) {
    this.#connection = connection;
    this.#button.onclick = () => this.#open();
    this.#search.oninput = () => this.#filter();
    this.#choices.onchange = () => {
      this.#wasSearch = true;
      this.#search.setCustomValidity("");
    };
    this.#search.onkeydown = (event) => {
      if (event.key !== "Enter" || !this.#search.value.trim()) return;
      event.preventDefault();
      this.#tickTyped(matching);
    };
    this.#search.onpaste = (event) => {
      // The box itself would drop the line breaks of a column from a spreadsheet.
      const text = event.clipboardData?.getData("text").trim() ?? "";
      if (!SEPARATORS.test(text)) return;
      event.preventDefault();
      this.#search.value += `,${text.split(SEPARATORS).join()}`;
      this.#tickTyped(matching);
    };
    find(this.#dialog, ".cancel").onclick = () => this.#dialog.close();
    find(this.#dialog, ".clear").onclick = () => this.#boxes.forEach((box) => (box.checked = false));
    find(this.#dialog, "form").onsubmit = (event) => {
      if (!this.#wasSearch && !this.#tickTyped(inFull)) return event.preventDefault();
      const codes = this.#boxes.flatMap((box) => (box.checked ? box.value : []));
      if (String([...codes].sort()) === String([...this.codes].sort())) return;
      localStorage.setItem(KEY, codes.join());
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
    const choices = languagesByName()
      .sort((one, other) => Number(ticked.has(other[0])) - Number(ticked.has(one[0])))
      .map(([code, name]) => {
        const choice = clone("choice");
        fill(choice, { name, code });
        Object.assign(find(choice, "input"), { value: code, checked: ticked.has(code) });
        return choice;
      });
    this.#choices.replaceChildren(...choices);
    this.#search.value = "";
    this.#filter();
    this.#dialog.showModal();
  }

  #filter() {
    this.#wasSearch = false;
    this.#search.setCustomValidity("");
    const codes = matching(this.#search.value.split(SEPARATORS).at(-1) ?? "");
    for (const box of this.#boxes) box.parentElement?.toggleAttribute("hidden", !codes.includes(box.value));
  }

  /**
   * Ticks a language for each typed name. What is not understood stays in the box. Returns whether all was.
   * @param {(name: string) => string[]} meanings The likeliest first.
   */
  #tickTyped(meanings) {
    const entries = this.#search.value.split(SEPARATORS).map((entry) => entry.trim());
    const names = entries.flatMap((entry) => (matching(entry).length ? entry : entry.split(/\s+/))).filter(Boolean);
    const unknown = names.filter((name) => !meanings(name).length);
    const codes = names.map((name) => meanings(name)[0]);
    this.#search.value = unknown.join(", ");
    this.#filter();
    for (const box of this.#boxes.filter(({ value }) => codes.includes(value))) {
      box.checked = true;
      box.scrollIntoView({ block: "nearest" });
    }
    this.#search.setCustomValidity(unknown.length ? `No language is called ${unknown.join(" or ")}.` : "");
    return this.#search.reportValidity();
  }
}
