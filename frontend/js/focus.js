// When the control that has the focus goes away, the focus moves to the nearest one, and not back to the page's top.

const CONTROLS = "a[href], button:enabled, input:enabled, select:enabled, summary, [tabindex]";

/** @type {{node: Element, index: number}[]} The focused element and its ancestors, each with its place in the next. */
let trail = [];

export function keepFocus() {
  document.addEventListener("focusin", ({ target }) => {
    trail = [];
    for (let node = target; node instanceof Element && node.parentElement; node = node.parentElement) {
      trail.push({ node, index: [...node.parentElement.children].indexOf(node) });
    }
  });
  // These may take the focus from every control on purpose.
  document.addEventListener("pointerdown", () => trail[0]?.node.matches(":hover") || (trail = []));
  document.addEventListener("keydown", ({ key }) => key === "Tab" && (trail = []));
  new MutationObserver(restore).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
}

function restore() {
  const active = document.activeElement;
  if (active && active !== document.body && isShown(active)) return;
  for (const [depth, { node }] of trail.entries()) {
    if (!isShown(node)) continue;
    // In a list, whatever has taken the place of the one that went.
    const successor = depth && node.children[Math.min(trail[depth - 1].index, node.children.length - 1)];
    const control = (successor && firstControl(successor)) || firstControl(node);
    if (control) return control.focus({ preventScroll: true });
  }
}

/** @param {Element} node */
function isShown(node) {
  return node.isConnected && !node.closest("[hidden], dialog:not([open])");
}

/** @param {Element} parent */
function firstControl(parent) {
  const controls = [parent, ...parent.querySelectorAll(CONTROLS)];
  return /** @type {HTMLElement | undefined} */ (controls.find((node) => node.matches(CONTROLS) && isShown(node)));
}
