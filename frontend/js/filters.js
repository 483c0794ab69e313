// A form whose values live in the address, so that they survive a reload and can be sent to a colleague.

import { find, setOptions } from "./dom.js";
import { amend } from "./links.js";

const TYPING_MS = 300;

export class Filters {
  /** @type {Record<string, string>} Those of the address that the form has taken. */
  values = {};
  /** @type {string | undefined} */
  #shown;
  #typing = 0;
  #form;

  /**
   * @param {HTMLFormElement} form
   * @param {() => void} submitted
   */
  constructor(form, submitted) {
    this.#form = form;
    form.oninput = ({ target }) => {
      clearTimeout(this.#typing);
      if (target instanceof Element && target.matches("select, [type=checkbox]")) this.#store();
      else this.#typing = setTimeout(() => this.#store(), TYPING_MS);
    };
    form.onchange = () => this.#store();
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#store();
      submitted();
    };
  }

  /** @param {URLSearchParams} filters */
  show(filters) {
    if (String(filters) === this.#shown) return;
    this.#shown = String(filters);
    for (const field of this.#form.elements) {
      if (field instanceof HTMLSelectElement) {
        const wanted = filters.get(field.name) ?? "";
        if (![...field.options].some(({ value }) => value === wanted)) field.add(new Option(wanted, wanted));
        field.value = wanted;
      } else if (field instanceof HTMLInputElement) {
        const wanted = filters.get(field.name) ?? "";
        if (field.type === "checkbox") field.checked = wanted === field.value;
        else if (field.value.trim() !== wanted) field.value = wanted;
        // A time of day means nothing without its date.
        if (field.dataset.needs) field.disabled = !filters.has(field.dataset.needs);
      }
    }
    this.values = Object.fromEntries(this.#read());
  }

  /**
   * A list's choices. Its first one, for no filter, and the present one stay.
   * @param {string} name
   * @param {Iterable<readonly [string, string]>} choices Each is a value and its text.
   */
  offer(name, choices) {
    const select = find(this.#form, `[name=${name}]`, HTMLSelectElement);
    const chosen = this.values[name] ?? "";
    const options = new Map([["", select.options[0].text], ...choices]);
    setOptions(select, options.has(chosen) ? options : options.set(chosen, chosen));
    if (select.value !== chosen) select.value = chosen;
  }

  leave() {
    clearTimeout(this.#typing);
    this.#shown = undefined;
  }

  #read() {
    return [...new FormData(this.#form)]
      .map(([name, value]) => [name, String(value).trim()])
      .filter(([, value]) => value);
  }

  #store() {
    clearTimeout(this.#typing);
    if (this.#shown !== undefined) amend({ filters: new URLSearchParams(this.#read()) });
  }
}
