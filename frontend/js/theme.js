// Light or dark: the system's choice, until the button says otherwise.

import { find } from "./dom.js";

const KEY = "earmark-theme";

/** @param {() => void} changed */
export function followTheme(changed) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (prefersDark.matches ? "dark" : "light");
  const { dataset } = document.documentElement;

  function apply() {
    dataset.theme = localStorage.getItem(KEY) ?? system();
    changed();
  }

  find(document, "#theme").onclick = () => {
    const wanted = dataset.theme === "dark" ? "light" : "dark";
    if (wanted === system()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, wanted);
    apply();
  };
  prefersDark.onchange = apply;
  apply();
}
