// One past call: how its probabilities moved, why it was decided, its audio, and its label.

import { explain, lacksToken, request, send } from "./api.js";
import { showCaptions } from "./captions.js";
import { colourOf } from "./colours.js";
import { clone, fill, find, setOptions, syncChildren } from "./dom.js";
import { clock, dayAndTime, languagesByName, nameOf } from "./labels.js";
import { amend } from "./links.js";
import { ProbabilityChart } from "./probability-chart.js";
import { Query } from "./query.js";
import { pathOf, readCall } from "./review.js";
import { storyOf } from "./story.js";

const MOST_CHOICES = 9;

export class CallView {
  #gone = find(document, "[data-view=history] .gone");
  #key = "";
  /** @type {CallDetails | undefined} The one that is drawn. */
  #drawn;
  /** @type {Map<string, string>} The languages on offer, by their keys. */
  #choices = new Map();
  /** The call and the connection for which audio was last asked for. */
  #audioAsked = "";
  /** The next call plays if this one was playing. */
  #playsOn = false;
  #root;
  #audio;
  #select;
  #chart;
  #query;
  #page;
  #review;

  /**
   * @param {HTMLElement} root
   * @param {import("./main.js").Page} page
   * @param {import("./review.js").Review} review
   * @param {(key: string) => void} erased
   */
  constructor(root, page, review, erased) {
    this.#root = root;
    this.#page = page;
    this.#review = review;
    this.#query = new Query("history call", (signal) => readCall(this.#key, signal), page);
    this.#audio = find(root, "audio", HTMLAudioElement);
    this.#select = find(root, "select", HTMLSelectElement);
    this.#chart = new ProbabilityChart(find(root, ".chart"));
    this.#audio.ontimeupdate = () => this.#chart.moveCursor(this.#audio.currentTime);
    find(root, ".close").onclick = () => amend({ argument: "" });
    find(root, ".delete").onclick = () => this.#erase(erased);

    // Typing moves through a list one language at a time, so a choice counts only once it is confirmed.
    const another = find(root, "form", HTMLFormElement);
    another.onsubmit = (event) => {
      event.preventDefault();
      this.#label(this.#select.value);
      root.focus({ preventScroll: true }); // Or the list would take the next call's key.
    };
    this.#select.onkeydown = (event) => {
      if (event.key !== "Enter" || !this.#select.value) return;
      event.preventDefault();
      another.requestSubmit();
    };
  }

  /** @param {string} key Or nothing, to close it. */
  render(key) {
    if (key !== this.#key) {
      [this.#key, this.#playsOn, this.#audioAsked] = [key, Boolean(key) && !this.#audio.paused, ""];
      this.#audio.pause();
      this.#select.value = "";
    }
    if (key) this.#query.follow(key);
    else this.#query.stop();
    const { answer: call, hasFailed } = this.#query;
    // The last call stays, dimmed, until the next has come, so that the page does not jump.
    const isComing = Boolean(key) && call === undefined && !hasFailed;
    if (!isComing) this.#root.hidden = !call;
    this.#root.ariaBusy = isComing ? "true" : null;
    this.#gone.hidden = call !== null;
    if (call === null && this.#audio.src) this.#dropAudio();
    if (call && call !== this.#drawn) this.#draw(call);
    if (!isComing) this.#drawn = call ?? undefined;
    if (call) this.#loadAudio(call);

    const { isReady } = this.#review;
    find(this.#root, "[role=group]").ariaDisabled = String(!isReady || !call);
    if (!isReady) this.#page.redraw();
  }

  refresh() {
    if (this.#audio.hidden) this.#audioAsked = "";
    return this.#query.refresh();
  }

  leave() {
    this.render("");
  }

  /**
   * Returns whether the key means something.
   * @param {string} key
   */
  press(key) {
    const language = this.#choices.get(key);
    if (!this.#query.answer) return false;
    if (language) this.#label(language);
    else if (key === "p" && !this.#audio.hidden) this.#audio.paused ? this.#play() : this.#audio.pause();
    else return false;
    return true;
  }

  /** @param {CallDetails} call */
  #draw(call) {
    const { stream, started_at: began, source, metadata, seconds, events, outbound_events: outbound } = call;
    const about = [dayAndTime(began), source, seconds === null ? "not ended" : clock(seconds)];
    fill(this.#root, {
      stream,
      about: [...about, ...Object.entries(metadata).map(([name, value]) => `${name}: ${value}`)].join(" · "),
    });
    this.#chart.show(events);
    syncChildren(
      find(this.#root, ".story"),
      storyOf(call, Boolean(this.#page.store.getOpen(stream))).map((line, index) => [String(index), line]),
      () => clone("happening"),
      (item, { when, text, kind }) => {
        fill(item, { when, text });
        item.dataset.kind = kind;
      },
    );
    const played = outbound.map((event) => ({ ...event, speaker: "Outbound leg" }));
    const phrases = [...events, ...played].flatMap((event) => (event.type === "transcript" ? event : []));
    showCaptions(
      find(this.#root, ".captions"),
      phrases.sort((one, other) => one.start - other.start),
    );
    this.#showLabel(call);
    if (call.key !== this.#drawn?.key) {
      this.#review.noticeCall();
      this.#root.focus({ preventScroll: true });
      find(this.#root, "header").scrollIntoView({ block: "nearest" });
    }
  }

  /** @param {CallDetails} call */
  #showLabel(call) {
    this.#choices = choicesFor(call);
    // A label from the list of other languages gets a button too, without a key.
    const buttons = new Map(this.#choices);
    if (call.label && ![...buttons.values()].includes(call.label)) buttons.set("", call.label);
    syncChildren(
      find(this.#root, ".labels"),
      buttons,
      () => clone("label"),
      (button, language, key) => {
        fill(button, { key, name: nameOf("language", language) });
        button.ariaPressed = String(language === call.label);
        button.style.setProperty("--colour", colourOf("language", language));
        button.onclick = () => this.#label(language === call.label ? null : language);
      },
    );
    setOptions(this.#select, [["", "Another…"], ...languagesByName()]);
  }

  /** @param {Call} call It is asked for again after a new connection, which may bring another token. */
  async #loadAudio({ key, has_audio: hasAudio }) {
    const isLoaded = this.#audioAsked && !this.#audio.hidden;
    const asked = `${key} ${hasAudio} ${this.#page.connection.count}`;
    if (asked === this.#audioAsked || (isLoaded && hasAudio)) return;
    this.#audioAsked = asked;
    const offer = find(this.#root, "[data-action=token]");
    this.#audio.hidden = offer.hidden = true;
    fill(this.#root, { silence: hasAudio ? "" : "No audio was kept. The setting history.audio_seconds keeps it." });
    if (!hasAudio) return;
    try {
      const wav = await (await send(`${pathOf(key)}/audio`)).blob();
      if (asked !== this.#audioAsked) return;
      URL.revokeObjectURL(this.#audio.src);
      Object.assign(this.#audio, { src: URL.createObjectURL(wav), hidden: false });
      if (this.#playsOn) this.#play();
    } catch (error) {
      if (asked !== this.#audioAsked) return;
      fill(this.#root, { silence: `No audio: ${explain(error)}.` });
      offer.hidden = !lacksToken(error);
    }
  }

  /** The call has been erased, perhaps in another tab. */
  #dropAudio() {
    this.#audio.pause();
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.removeAttribute("src");
    this.#audioAsked = "";
  }

  #play() {
    // The next call may take the player's place before it has begun.
    this.#audio.play().catch(() => {});
  }

  /** @param {string | null} language */
  #label(language) {
    if (this.#query.answer) this.#review.label(this.#query.answer, language);
    this.render(this.#key);
  }

  /** @param {(key: string) => void} erased */
  #erase(erased) {
    const call = this.#query.answer;
    if (!call || !confirm(`Erase ${call.stream} from the history? This cannot be undone.`)) return;
    this.#page.notices.attempt("history erase", `${call.stream} was not erased`, async () => {
      await request(pathOf(call.key), {}, { method: "DELETE" });
      erased(call.key);
    });
  }
}

/**
 * The candidates keep their keys from call to call. Without any, the likeliest languages are offered.
 * @param {CallDetails} call
 */
function choicesFor({ events }) {
  const candidates = events.flatMap((event) => (event.type === "start" ? event.candidates : []));
  const [last] = events.flatMap((event) => ("results" in event && event.results.language) || []).slice(-1);
  const languages = candidates.length ? candidates : Object.keys(last?.probs ?? {}).filter((code) => code !== "other");
  /** @type {[string, string][]} */
  const numbered = languages.slice(0, MOST_CHOICES).map((language, index) => [String(index + 1), language]);
  return new Map([...numbered, ["0", "other"]]);
}
