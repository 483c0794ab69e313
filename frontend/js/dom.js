// Markup lives in index.html. Data only ever reaches it as text.

/**
 * @template {Element} [T=HTMLElement]
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} [type]
 * @returns {T}
 */
export function find(parent, selector, type) {
  const found = parent.querySelector(selector);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (found);
}

/** @param {string} template Its id. */
export function clone(template) {
  const { content } = find(document, `template#${template}`, HTMLTemplateElement);
  return document.importNode(find(content, "*"), true);
}

/**
 * As the daemon's `without_controls`, for names that have not been through it, such as a dropped file's.
 * @param {string} text
 */
export function withoutControls(text) {
  return text.replace(/\p{Bidi_Control}/gu, "").replace(/(?![\t\n]|\r\n)[\p{Cc}\p{Zl}\p{Zp}]/gu, "?");
}

/**
 * Leaves unchanged text alone, so that it stays selected and is not announced again.
 * @param {Element} node
 * @param {string} text
 */
export function setText(node, text) {
  const shown = withoutControls(text);
  if (node.textContent !== shown) node.textContent = shown;
}

/**
 * @param {ParentNode} parent
 * @param {Record<string, string>} texts By `data-field`.
 */
export function fill(parent, texts) {
  for (const [field, text] of Object.entries(texts)) setText(find(parent, `[data-field=${field}]`), text);
}

/**
 * Gives `parent` one child for each key, in order. A child that stays is reused, and so keeps the focus.
 * @template T
 * @param {Element} parent
 * @param {Iterable<readonly [string, T]>} entries
 * @param {() => HTMLElement} create
 * @param {(child: HTMLElement, item: T, key: string) => void} update
 */
export function syncChildren(parent, entries, create, update) {
  const items = new Map(entries);
  const kept = new Map();
  for (const child of [...parent.children]) {
    const key = child.getAttribute("data-key");
    if (key !== null && items.has(key)) kept.set(key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, item] of items) {
    const child = kept.get(key) ?? create();
    if (!kept.has(key)) child.dataset.key = key;
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
    update(child, item, key);
  }
}

/**
 * @param {HTMLSelectElement} select
 * @param {Iterable<readonly [string, string]>} options Each is a value and its text. A choice that stays is kept.
 */
export function setOptions(select, options) {
  const chosen = select.value;
  syncChildren(
    select,
    options,
    () => new Option(),
    (option, text, value) => {
      if (!option.hasAttribute("value")) option.setAttribute("value", value);
      setText(option, text);
    },
  );
  if (select.value !== chosen && [...select.options].some(({ value }) => value === chosen)) select.value = chosen;
}
