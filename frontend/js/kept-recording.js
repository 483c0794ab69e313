// Keeps a recording's results through a reload. Its audio and its spectrogram are never put in the browser's storage.

import { Stream } from "./stream.js";
import { TabStorage } from "./tab-storage.js";

/** @typedef {import("./recording.js").Analysis} Analysis */

/** More than a timeline can show, and few enough that hours of them fit. */
const MOST_MOMENTS = 6000;

/** @type {TabStorage<Analysis>} */
const kept = new TabStorage("recording");

/** @param {Analysis | undefined} analysis If its results are too large, it is kept without them. */
export function keep(analysis) {
  if (!analysis) return kept.clear();
  const { file, spectrogram, stream, ...rest } = analysis;
  try {
    kept.set({ ...rest, stream: stream?.thinned(MOST_MOMENTS) });
  } catch {
    kept.set({ ...rest, whyLost: "they were too large for the browser to keep" });
  }
}

/** @returns {Analysis | undefined} */
export function restore() {
  const analysis = kept.get();
  if (analysis?.stream) analysis.stream = Stream.of(analysis.stream);
  return analysis;
}
