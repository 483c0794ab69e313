// A dropped-in file: its analysis, its playback and its reports.

import { jsonLines, readable, Refusal, request, save } from "./api.js";
import { showWords } from "./captions.js";
import { ChannelPlayer } from "./channel-player.js";
import { clone, fill, find, setOptions, syncChildren } from "./dom.js";
import { keep, restore } from "./kept-recording.js";
import { clock } from "./labels.js";
import { showReadout } from "./readout.js";
import { Spectrogram } from "./spectrogram.js";
import { Stream } from "./stream.js";
import { Timeline } from "./timeline.js";
import { labelVerdict, showVerdict } from "./verdict.js";

/**
 * @typedef {object} Analysis
 * @property {string} name
 * @property {number} size In bytes.
 * @property {File} [file] There is none after a reload.
 * @property {number} [channel] Counted from 1, or 0 for all of them mixed. Without one, the daemon chooses.
 * @property {import("./api.js").Query} query
 * @property {number} voiceChanges The store's, when it was asked for.
 * @property {number} voiceNames Likewise.
 * @property {number} channels Known once the spectrogram has come.
 * @property {Stream} [stream]
 * @property {Spectrogram | string} [spectrogram] Or why there is none.
 * @property {string} [whyLost] Why its results did not outlast a reload.
 */

/** The daemon's limit. A browser would send the whole file before it read the refusal. */
const LARGEST_MIB = 256;

export class RecordingView {
  root = find(document, "[data-view=recording]");
  frameMs = 100;
  #audio = find(this.root, "audio", HTMLAudioElement);
  #picker = find(this.root, "select", HTMLSelectElement);
  #transcribe = find(this.root, "[name=transcribe]", HTMLInputElement);
  #speakers = find(this.root, "[name=speakers]", HTMLInputElement);
  #player = new ChannelPlayer(this.#audio);
  #timeline = new Timeline(find(this.root, ".timeline"), (seconds) => {
    this.#playing = undefined;
    if (this.#analysis?.file) this.#audio.currentTime = seconds;
  });
  /** @type {Analysis | undefined} */
  #analysis;
  /** @type {AbortController | undefined} */
  #work;
  /** @type {Analysis | undefined} The last that succeeded, which comes back if a later one fails. */
  #lastGood;
  /** @type {Segment | undefined} Playback stops at its end. */
  #playing;
  #cursorFrame = 0;
  #isWaiting = false;
  #candidates;
  #notices;
  #store;
  #connection;
  #changed;

  /**
   * @param {import("./main.js").Page} page
   * @param {import("./candidates.js").Candidates} candidates
   */
  constructor({ store, connection, notices, redraw }, candidates) {
    this.#candidates = candidates;
    this.#notices = notices;
    this.#store = store;
    this.#connection = connection;
    this.#changed = redraw;

    const input = find(this.root, "input", HTMLInputElement);
    find(this.root, ".choose").onclick = () => input.click();
    input.onchange = () => {
      if (input.files?.length) this.#open([...input.files]);
      input.value = "";
    };
    this.#acceptDrops();
    this.#picker.onchange = this.#transcribe.onchange = () => this.analyseAgain();
    this.#speakers.onchange = () => this.#speakers.reportValidity() && this.analyseAgain();
    for (const button of find(this.root, ".downloads").querySelectorAll("button")) {
      button.onclick = () => this.#download(button);
    }
    this.#audio.onplay = this.#audio.onseeking = this.#audio.ontimeupdate = () => this.#followPlayback();
    this.#audio.onerror = this.#audio.onloadedmetadata = () => redraw();
    this.#lastGood = restore();
    this.#goBack();
  }

  /** Whether what the daemon has said calls for another rendering. */
  get isOutdated() {
    return this.#hasOldNames || this.#isWaiting;
  }

  /** Whether the enrolled voices have changed since the analysis. */
  get #hasOldNames() {
    const { file, stream, voiceChanges, voiceNames } = this.#analysis ?? {};
    if (file) return voiceChanges !== this.#store.voiceChanges;
    return Boolean(stream) && voiceNames !== this.#store.voiceNames;
  }

  /** With the present candidates, channel and options. */
  analyseAgain() {
    const { file, channel, channels = 1 } = this.#analysis ?? {};
    if (!file) return;
    this.#notices.clear("recording");
    this.#analyse(file, this.#picker.hidden ? channel : this.#picker.selectedIndex, channels);
  }

  render() {
    // Results that were kept need the languages' names, and may hold the name of a voice that has been deleted.
    this.#isWaiting = !this.#connection.count && !this.#analysis?.file;
    if (this.#isWaiting) return;
    if (this.#hasOldNames) this.#renewNames();
    const { name = "", file, stream, spectrogram } = this.#analysis ?? {};
    const isShown = Boolean(file || stream);
    find(this.root, ".analysis").hidden = !isShown;
    this.root.classList.toggle("working", Boolean(file && !stream?.end));
    this.#showWhatNeedsTheFile();
    if (!isShown) return;
    fill(this.root, { file: name, about: progress(stream), warning: stream?.warning ?? "" });
    this.#showProgress(stream?.time ?? 0);
    this.#showChannels();
    find(this.root, ".unplayable").hidden = !file || !this.#audio.error;
    this.#audio.hidden = !file || Boolean(this.#audio.error);
    if (!stream?.end) return;
    showReadout(find(this.root, ".readout"), stream);
    this.#timeline.show(
      stream,
      0,
      Math.max(stream.time, 0.1),
      spectrogram ?? (file ? "…" : "Not kept through a reload"),
    );
    this.#showSegments(stream.segments);
    find(this.root, ".downloads [value=txt]").hidden = !stream.segments.some(({ text }) => text);
    this.#followPlayback();
  }

  leave() {
    this.#audio.pause();
    this.#notices.clear("recording");
  }

  /** Without the file, results that may hold a deleted name can only go. */
  #renewNames() {
    if (!this.#analysis || this.#analysis.file) return this.analyseAgain();
    Object.assign(this.#analysis, { stream: undefined, whyLost: "the enrolled voices have changed since" });
    keep((this.#lastGood = this.#analysis));
  }

  #showWhatNeedsTheFile() {
    const { name, file, stream, whyLost = "its analysis had not finished" } = this.#analysis ?? {};
    const advice = stream
      ? `These results were kept through the reload, but the audio was not. Choose ${name} again to play it, to change an option or to download a report.`
      : `The results of ${name} were not kept through the reload, because ${whyLost}. Choose the file again.`;
    fill(this.root, { reloaded: name && !file ? advice : "" });
    for (const control of this.root.querySelectorAll(".plot :is(input, select, button:not([value=txt]))")) {
      control.toggleAttribute("disabled", !file);
    }
  }

  /** @param {number} seconds */
  #showProgress(seconds) {
    const bar = find(this.root, "progress", HTMLProgressElement);
    const share = seconds / this.#audio.duration;
    // The player does not know every file's length.
    if (share > 0) bar.value = share;
    else bar.removeAttribute("value");
  }

  #showChannels() {
    const { channel = 0, channels = 1 } = this.#analysis ?? {};
    const numbered = Array.from({ length: channels }, (_, index) => `Channel ${index + 1}`);
    setOptions(
      this.#picker,
      ["All channels", ...numbered].map((name) => [name, name]),
    );
    if (this.#analysis?.file) this.#player.choose(channel);
    this.#picker.selectedIndex = channel;
    this.#picker.hidden = channels < 2;
  }

  #acceptDrops() {
    const { classList } = document.body;
    document.ondragover = (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      classList.add("dragging");
    };
    document.ondragleave = () => classList.remove("dragging");
    document.ondrop = (event) => {
      classList.remove("dragging");
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#open([...event.dataTransfer.files]);
    };
  }

  /** @param {File[]} files */
  #open([file, ...others]) {
    this.#notices.clear("recording");
    if (others.length)
      this.#notices.warn("recording others", `Only ${file.name} was opened. \`earmark classify\` takes many files.`);
    if (file.size > LARGEST_MIB * 2 ** 20) {
      const limit = `an upload may hold at most ${LARGEST_MIB} MiB`;
      return this.#notices.warn("recording size", `${file.name}: ${limit}. \`earmark classify\` has no limit.`);
    }
    location.hash = "#recording";
    this.#load(file);
    const before = this.#analysis;
    const isReopened = before?.name === file.name && before.size === file.size && !before.file;
    if (isReopened) return this.#analyse(file, before.channel, before.channels);
    this.#speakers.value = "";
    this.#analyse(file);
  }

  /** @param {File} file */
  #load(file) {
    this.#playing = undefined;
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(file);
  }

  #goBack() {
    const [failed, good] = [this.#analysis, this.#lastGood];
    this.#analysis = good && { ...good, voiceChanges: this.#store.voiceChanges };
    keep(good);
    if (!good) return;
    if (good.file && this.#analysis) this.#analysis.spectrogram ??= "It was not drawn";
    this.#transcribe.checked = good.query.transcribe === "true";
    this.#speakers.value = String(good.query.speakers ?? "");
    if (good.file && good.file !== failed?.file) this.#load(good.file);
  }

  /**
   * @param {File} file
   * @param {number} [channel]
   */
  async #analyse(file, channel, channels = 1) {
    this.#work?.abort();
    const { signal } = (this.#work = new AbortController());
    const words = { transcribe: String(this.#transcribe.checked) };
    const speakers = this.#speakers.value && this.#speakers.validity.valid && { speakers: this.#speakers.value };
    const query = { name: file.name, ...words, ...speakers, ...this.#candidates.query };
    const { voiceChanges, voiceNames } = this.#store;
    /** @type {Analysis} */
    const analysis = { name: file.name, size: file.size, file, channel, channels, query, voiceChanges, voiceNames };
    keep((this.#analysis = analysis));
    this.#changed();
    try {
      for await (const events of jsonLines(await classify(file, analysis, "events", signal))) {
        for (const event of events) {
          // An error that comes after the status has gone out is the last line.
          if (event.detail) throw new Refusal(400, event.detail);
          analysis.channel ??= event.channel ?? 0;
          if ((event.channel ?? 0) === analysis.channel) (analysis.stream ??= new Stream(event)).hear(event);
        }
        // What is on show must survive a reload, and the answer may take a while to close.
        if (analysis.stream?.end && this.#lastGood !== analysis) keep((this.#lastGood = analysis));
        this.#changed();
      }
      if (!analysis.stream?.end) throw new Refusal(0, "the answer was cut short");
      if (analysis.channel && channel === undefined) {
        const advice = "What you see, hear and download is of the channel that is chosen.";
        this.#notices.tell("recording channels", `This call has a party on each channel. ${advice}`);
      }
      const part = { name: file.name, ...(analysis.channel ? { channel: analysis.channel } : {}) };
      const picture = await upload("v1/spectrogram", file, part, signal);
      analysis.channels = Number(picture.headers.get("Channels"));
      const [levels, rate] = [new Uint8Array(await picture.arrayBuffer()), picture.headers.get("Columns-Per-Second")];
      analysis.spectrogram = levels.length ? Spectrogram.of(levels, Number(rate)) : "Too short to draw";
      if (analysis.channels !== channels) keep(analysis);
    } catch (error) {
      if (signal.aborted) return;
      const hasResults = analysis.stream?.end;
      if (hasResults) analysis.spectrogram = "It could not be drawn";
      else this.#goBack();
      this.#notices.fail("recording analysis", hasResults ? "No spectrogram" : "The recording was not analysed", error);
    }
    this.#changed();
  }

  /** @param {HTMLButtonElement} button It is of the analysis on show, and goes on even if another takes its place. */
  async #download(button) {
    const [analysis, format] = [this.#analysis, button.value];
    if (!analysis || button.ariaBusy) return;
    button.ariaBusy = "true";
    const { file, channel, stream } = analysis;
    const name = `${analysis.name.replace(/(.)\.[^.]*$/, "$1")}${channel ? `.channel-${channel}` : ""}.${format}`;
    await this.#notices.attempt("recording download", `${name} was not made`, async () => {
      if (format === "txt") save(asText(stream?.segments ?? []), name);
      else if (file) save(await (await classify(file, analysis, format)).blob(), name);
    });
    button.ariaBusy = null;
  }

  /** @param {Segment[]} segments */
  #showSegments(segments) {
    syncChildren(
      find(this.root, ".segments"),
      segments.map((segment, index) => [String(index), segment]),
      () => clone("segment"),
      (item, segment) => {
        const { start, end, language, speaker } = segment;
        showWords(item, segment);
        showVerdict(item, labelVerdict("language", language));
        fill(item, { span: `${clock(start)} – ${clock(end)}`, speaker });
        find(item, "button", HTMLButtonElement).disabled = !this.#analysis?.file;
        find(item, "button").onclick = () => {
          [this.#audio.currentTime, this.#playing] = [start, segment];
          this.#audio.play().catch(() => this.#changed());
        };
      },
    );
  }

  /** Unless the user has moved elsewhere. */
  #stopAtSegmentEnd() {
    const { currentTime, seeking } = this.#audio;
    if (!this.#playing || (this.#playing.start - 0.01 <= currentTime && currentTime < this.#playing.end)) return;
    if (!seeking) this.#audio.pause();
    this.#playing = undefined;
  }

  #followPlayback() {
    this.#stopAtSegmentEnd();
    const now = this.#audio.currentTime;
    this.#timeline.moveCursor(now);
    // The player rounds a position that it is given.
    const playing = this.#analysis?.stream?.segments.findIndex(
      ({ start, end }) => start - 0.01 <= now && now < end - 0.01,
    );
    const list = find(this.root, ".segments");
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    list.children[playing ?? -1]?.setAttribute("aria-current", "true");
    cancelAnimationFrame(this.#cursorFrame);
    if (!this.#audio.paused) this.#cursorFrame = requestAnimationFrame(() => this.#followPlayback());
  }
}

/**
 * The daemon keeps nothing, so each request brings the file.
 * @param {string} path
 * @param {File} file
 * @param {import("./api.js").Query} query
 * @param {AbortSignal} [signal]
 */
async function upload(path, file, query, signal) {
  return request(path, query, { method: "POST", body: await readable(file), signal });
}

/**
 * @param {File} file
 * @param {Analysis} analysis
 * @param {string} format
 * @param {AbortSignal} [signal]
 */
function classify(file, { query, channel }, format, signal) {
  /** @type {import("./api.js").Query} */
  const part = channel ? { channel } : { split_channels: channel === undefined ? "auto" : "false" };
  return upload("v1/classify", file, { ...query, ...part, format }, signal);
}

/** @param {Segment[]} segments */
function asText(segments) {
  const lines = segments.flatMap(({ start, speaker, text, english }) =>
    [...new Set([text, english])].filter(Boolean).map((words) => `[${clock(start)}] ${speaker}: ${words}\n`),
  );
  return new Blob(lines, { type: "text/plain;charset=utf-8" });
}

/** @param {Stream | undefined} stream */
function progress(stream) {
  if (!stream?.end) return stream?.time ? `Analysing: ${clock(stream.time)} heard` : "Analysing";
  return `${clock(stream.time)} long, ${clock(stream.end.speech_seconds)} of speech`;
}
