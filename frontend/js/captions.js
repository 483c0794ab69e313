// What was said. Each text sets its own direction, so that Arabic and Urdu run from the right.

import { clone, fill, find, syncChildren } from "./dom.js";
import { nameOf } from "./labels.js";

/** Clear speech seldom gets a lower confidence. */
const DOUBTFUL = 0.6;

/**
 * @param {HTMLElement} list
 * @param {Transcript[]} transcripts
 */
export function showCaptions(list, transcripts) {
  syncChildren(
    list,
    transcripts.map((one) => [`${one.at} ${one.seq}`, one]),
    () => clone("caption"),
    (caption, transcript) => {
      fill(caption, { who: `${transcript.speaker} · ${nameOf("language", transcript.language ?? "")}` });
      showWords(caption, transcript);
    },
  );
}

/**
 * @param {HTMLElement} parent Holds the fields `text`, `english` and `doubt`.
 * @param {Segment} segment
 */
export function showWords(parent, { language, text = "", english = "", confidence = 1 }) {
  fill(parent, { text, english: english === text ? "" : english, doubt: confidence < DOUBTFUL ? "Doubtful text" : "" });
  find(parent, "[data-field=text]").lang = language ?? "";
}
