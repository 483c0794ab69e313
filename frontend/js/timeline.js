// A stream's lanes on one time axis, with its decisions, a playback cursor and a tooltip.

import { colourOf, resolve } from "./colours.js";
import { clock, nameOf, percent, timeInto } from "./labels.js";
import { lanesFor } from "./lanes.js";
import { labelVerdict } from "./verdict.js";

/** @typedef {import("./stream.js").Stream} Stream */
/** @typedef {import("./lanes.js").Scene} Scene */

const TITLE_HEIGHT = 26;
const AXIS_HEIGHT = 22;
const FLAGS_HEIGHT = 26;
const SCALE_WIDTH = 48;
const TICK_SPACING = 64;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];

export class Timeline {
  #canvas = document.createElement("canvas");
  #cursor = Object.assign(document.createElement("div"), { className: "cursor", hidden: true });
  #pointer = Object.assign(document.createElement("div"), { className: "pointer", hidden: true });
  #tooltip = this.#pointer.appendChild(document.createElement("span"));
  /** @type {{stream: Stream, from: number, to: number, spectrogram: Scene["spectrogram"]} | undefined} */
  #shown;
  /** @type {number | undefined} */
  #pointerX;
  #width = 0;

  /**
   * @param {HTMLElement} root
   * @param {(seconds: number) => void} [seek]
   */
  constructor(root, seek) {
    this.#canvas.setAttribute("role", "img");
    this.#describe(lanesFor({}));
    root.append(this.#canvas, this.#cursor, this.#pointer);
    root.style.setProperty("--scale-width", `${SCALE_WIDTH}px`);
    new ResizeObserver(() => this.#paint()).observe(root);
    this.#canvas.onclick = ({ offsetX }) => offsetX <= this.#width && seek?.(this.#secondsAt(offsetX));
    this.#canvas.onpointermove = ({ offsetX }) => this.#point(offsetX);
    this.#canvas.onpointerleave = () => this.#point(undefined);
  }

  /**
   * @param {Stream} stream
   * @param {number} from
   * @param {number} to
   * @param {Scene["spectrogram"]} spectrogram
   */
  show(stream, from, to, spectrogram) {
    this.#shown = { stream, from, to, spectrogram };
    this.#paint();
    this.#point(this.#pointerX);
  }

  /** @param {number} seconds */
  moveCursor(seconds) {
    const { from = 0, to = 1 } = this.#shown ?? {};
    this.#cursor.hidden = !seconds;
    this.#cursor.style.setProperty("--share", String(Math.min(1, (seconds - from) / (to - from))));
  }

  /**
   * @param {import("./lanes.js").Lane[]} lanes
   * @param {Scene} [scene]
   */
  #describe(lanes, scene) {
    const named = lanes.map(({ title, whyEmpty }) => [title, scene && whyEmpty(scene)].filter(Boolean).join(": "));
    this.#canvas.ariaLabel = `Timeline: ${named.join(", ")} and decisions`;
  }

  /** @param {number} x */
  #secondsAt(x) {
    const { from = 0, to = 0 } = this.#shown ?? {};
    return from + (x / this.#width) * (to - from);
  }

  /** @param {number | undefined} x */
  #point(x) {
    this.#pointerX = x;
    if (x === undefined || x > this.#width) return void (this.#pointer.hidden = true);
    const seconds = this.#secondsAt(x);
    const { moments, momentSeconds = 0, segments } = this.#shown?.stream ?? {};
    const moment = moments?.find(({ time }) => Math.abs(time - seconds) < momentSeconds);
    this.#pointer.hidden = !moment;
    if (!moment) return;
    this.#pointer.style.left = `${x}px`;
    this.#pointer.classList.toggle("flipped", x > this.#width / 2);
    this.#tooltip.textContent = describe(
      moment,
      segments?.find(({ start, end }) => start <= seconds && seconds <= end),
    );
  }

  #paint() {
    const { clientWidth, clientHeight } = this.#canvas;
    const pen = this.#canvas.getContext("2d");
    if (!this.#shown || !pen || !clientWidth) return;
    // Setting the size also clears the canvas and the pen.
    this.#canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.#canvas.height = Math.round(clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `500 12px ${getComputedStyle(this.#canvas).fontFamily}`;
    pen.textBaseline = "middle";

    const { stream, from, to, spectrogram } = this.#shown;
    const width = (this.#width = clientWidth - SCALE_WIDTH);
    /** @param {number} seconds */
    const x = (seconds) => ((seconds - from) / (to - from)) * width;
    const marks = stream.decisions.map(({ time }) => x(time));
    const { segments, isOpen, moments, momentSeconds } = stream;
    const runs = runsOf(moments ?? [], momentSeconds, width);
    const scene = { pen, x, width, runs, segments, isOpen, isComing: !moments, marks, spectrogram };
    const step = TICK_SECONDS.find((seconds) => x(from + seconds) >= TICK_SPACING) ?? to - from;
    const ticks = [];
    for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) ticks.push(tick);

    const lanes = lanesFor(stream.results);
    this.#describe(lanes, scene);
    const room = clientHeight - AXIS_HEIGHT - FLAGS_HEIGHT - lanes.length * TITLE_HEIGHT;
    const weights = lanes.reduce((sum, { weight }) => sum + weight, 0);
    const bands = [];
    let top = 0;
    for (const lane of lanes) {
      const height = Math.round((room * lane.weight) / weights);
      top += TITLE_HEIGHT;
      paintLane(scene, lane, top, height, ticks);
      bands.push([top, height]);
      top += height;
    }
    pen.fillStyle = resolve("var(--muted)");
    pen.textAlign = "center";
    for (const tick of ticks) pen.fillText(clock(tick), Math.max(x(tick), 14), clientHeight - AXIS_HEIGHT / 2 + 3);
    paintDecisions(scene, stream.decisions, bands, top + 6);
  }
}

/**
 * Splits the moments at gaps, and thins them to about two a pixel.
 * @param {Moment[]} moments
 * @param {number} momentSeconds
 * @param {number} width
 */
function runsOf(moments, momentSeconds, width) {
  const stride = Math.ceil(moments.length / (2 * width));
  /** @type {Moment[][]} */
  const runs = [];
  for (let index = 0; index < moments.length; index += stride) {
    const isGap = !index || moments[index].time - moments[index - stride].time > (stride + 5) * momentSeconds;
    if (isGap) runs.push([]);
    runs[runs.length - 1].push(moments[index]);
  }
  return runs;
}

/**
 * @param {Scene} scene
 * @param {import("./lanes.js").Lane} lane
 * @param {number} top
 * @param {number} height
 * @param {number[]} ticks
 */
function paintLane(scene, lane, top, height, ticks) {
  const { pen, x, width } = scene;
  pen.save();
  pen.translate(0, top);
  pen.fillStyle = resolve("var(--muted)");
  pen.fillText(lane.title, 0, -10);
  for (const [text, place] of lane.ticks) pen.fillText(text, width + 6, height * (1 - place), SCALE_WIDTH - 6);
  pen.beginPath();
  pen.rect(0, 0, width, height);
  pen.clip();
  pen.fillStyle = resolve("var(--well)");
  pen.fill();
  pen.fillStyle = resolve("var(--line)");
  for (const tick of ticks) pen.fillRect(Math.round(x(tick)), 0, 1, height);
  for (const [, place] of lane.ticks) pen.fillRect(0, Math.round(height * (1 - place)), width, 1);
  lane.paint(scene, height);
  pen.fillStyle = resolve("var(--muted)");
  pen.textAlign = "center";
  pen.fillText(lane.whyEmpty(scene) || "", width / 2, height > 60 ? 0.38 * height : height / 2 + 1);
  pen.restore();
}

/**
 * A line through the lanes that hold curves, and a flag below them. Where flags would overlap, the later one is drawn.
 * @param {Scene} scene
 * @param {Decision[]} decisions
 * @param {number[][]} bands Each lane's top and height.
 * @param {number} top
 */
function paintDecisions({ pen, x, width }, decisions, bands, top) {
  let taken = width + SCALE_WIDTH;
  for (const { time, language } of [...decisions].reverse()) {
    const place = Math.round(x(time));
    if (place < 0) break;
    pen.fillStyle = resolve(colourOf("language", language ?? "other"));
    for (const [laneTop, height] of bands.slice(1, -1)) {
      for (let y = 0; y < height; y += 6) pen.fillRect(place - 1, laneTop + y, 1.5, Math.min(3, height - y));
    }
    const text = `${labelVerdict("language", language).text} · ${timeInto(time)}`;
    const flagWidth = pen.measureText(text).width + 14;
    const left = [place, place - flagWidth].find((edge) => edge >= 0 && edge + flagWidth <= taken);
    taken = Math.min(taken, (left ?? place) - 4);
    if (left === undefined) continue;
    pen.fillRect(place - 1, top - 6, 2, 26);
    pen.globalAlpha = 0.22;
    pen.fillRect(left, top, flagWidth, 20);
    pen.globalAlpha = 1;
    pen.fillStyle = resolve("var(--text)");
    pen.fillText(text, left + flagWidth / 2, top + 10.5);
  }
}

/**
 * @param {Moment} moment
 * @param {Segment} [segment]
 */
function describe({ time, speech, curves }, segment) {
  const leaders = Object.entries(curves).flatMap(([question, result]) =>
    Object.entries(result?.probs ?? {})
      .filter(([, share]) => share >= 0.05)
      .sort((one, other) => other[1] - one[1])
      .map(([label, share]) => `${nameOf(question, label)} ${percent(share)}`),
  );
  return [
    `${clock(time)}${(time % 1).toFixed(1).slice(1)}`,
    `Speech ${percent(speech)}`,
    ...leaders,
    segment?.speaker ?? "",
  ].join("\n");
}
