// Joins the parts, and draws the view that the address names.

import { Candidates } from "./candidates.js";
import { Connection } from "./connection.js";
import { Demo } from "./demo.js";
import { find, setText } from "./dom.js";
import { keepFocus } from "./focus.js";
import { HistoryView } from "./history.js";
import { here, linkTo } from "./links.js";
import { LiveView } from "./live.js";
import { Login } from "./login.js";
import { Microphone } from "./microphone.js";
import { Notices } from "./notices.js";
import { RecordingView } from "./recording.js";
import { ReportView } from "./report.js";
import { Store } from "./store.js";
import { followTheme } from "./theme.js";
import { Voices } from "./voices.js";
import { WallboardView } from "./wallboard.js";

/**
 * @typedef {object} View
 * @property {HTMLElement} root
 * @property {number} frameMs The least time between two renderings.
 * @property {(address: import("./links.js").Address) => void} render
 * @property {() => void} [leave]
 */

/**
 * What every part works with.
 * @typedef {{store: Store, connection: Connection, notices: Notices, redraw: () => void}} Page
 */

const CONNECTION_LABELS = { connecting: "Connecting", live: "Connected", stale: "Stale", locked: "Locked" };

const store = new Store();
const connection = new Connection(store, heard);
const notices = new Notices(connection, redraw);
const page = { store, connection, notices, redraw };
const login = new Login(page);
const microphone = new Microphone(page);
const candidates = new Candidates(connection, () => {
  const isShown = view === live && live.stream?.id === microphone.stream;
  if (microphone.isOn) microphone.start(candidates.query, (stream) => isShown && showLive(stream, { stays: true }));
  recording.analyseAgain();
  redraw();
});
const recording = new RecordingView(page, candidates);
const live = new LiveView(page);
const demo = new Demo(page, (stream) => showLive(stream, { stays: false }));
const voices = new Voices(page, microphone, () => live.stream);
/** @type {View[]} */
const views = [live, new WallboardView(page), new HistoryView(page), new ReportView(page), recording];

let view = views[0];
let address = here();
let isDue = false;
let isViewDue = false;
let renderedAt = 0;

/** However many events come, they cost one rendering a frame, and none in a background tab. */
function redraw({ withView = true } = {}) {
  isViewDue ||= withView;
  if (isDue) return;
  isDue = true;
  setTimeout(() => requestAnimationFrame(render), renderedAt + view.frameMs - performance.now());
}

/** A recording owes nothing to live events, and a long one is costly to draw. */
function heard() {
  demo.follow();
  redraw({ withView: view !== recording || recording.isOutdated });
}

function render() {
  isDue = false;
  renderedAt = performance.now();
  document.body.dataset.connection = connection.state;
  setText(find(document, "#connection"), CONNECTION_LABELS[connection.state]);
  if (isViewDue) {
    isViewDue = false;
    view.render(address);
  }
  for (const part of [login, notices, candidates, voices]) part.render();
  showSwitch("microphone", microphone.isOn, "Use microphone", "Stop microphone");
  showSwitch("demo", demo.isOn, "Play demo", "Stop demo");
}

/**
 * @param {string} stream One that this page has just opened.
 * @param {{stays: boolean}} options
 */
function showLive(stream, options) {
  live.expect(stream, options);
  location.hash = "#live";
}

/**
 * @param {string} action
 * @param {boolean} isOn
 * @param {string} start
 * @param {string} stop
 */
function showSwitch(action, isOn, start, stop) {
  for (const button of document.querySelectorAll(`[data-action=${action}]`)) {
    setText(button, isOn ? stop : start);
    button.classList.toggle("on", isOn);
  }
}

function navigate() {
  const { view: name, filters } = (address = here());
  const next = views.find(({ root }) => root.dataset.view === name) ?? views[0];
  if (next !== view) view.leave?.();
  view = next;
  for (const { root } of views) {
    root.hidden = root !== view.root;
    const link = find(document, `nav [href^="#${root.dataset.view}"]`, HTMLAnchorElement);
    link.ariaCurrent = root.hidden ? null : "page";
    // A view is found again as it was left.
    if (!root.hidden) link.href = linkTo({ view: root.dataset.view, filters });
  }
  isViewDue = true;
  render();
}

document.addEventListener("click", ({ target }) => {
  const action = target instanceof HTMLElement && target.dataset.action;
  if (action === "demo") demo.toggle();
  if (action === "voices") voices.open();
  if (action === "token") login.open();
  if (action !== "microphone") return;
  if (microphone.isOn) microphone.stop();
  else microphone.start(candidates.query, (stream) => showLive(stream, { stays: true }));
});
addEventListener("hashchange", navigate);
keepFocus();
followTheme(redraw);
navigate();
connection.check();
