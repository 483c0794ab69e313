// Enrols, renames and deletes voices.

import { explain, readable, Refusal, request } from "./api.js";
import { colourOf } from "./colours.js";
import { clone, fill, find, setText, syncChildren, withoutControls } from "./dom.js";

/** @typedef {import("./stream.js").Stream} Stream */
/** @typedef {{stream: Stream, voice: string}} Heard */

const MOST_LISTED = 50;
const FROM_FILE = "file";
const TAKEN = 409;
const POST = { method: "POST" };

export class Voices {
  #dialog = find(document, "dialog#voices", HTMLDialogElement);
  #form = find(this.#dialog, ".enrol", HTMLFormElement);
  #name = find(this.#form, "[type=text]", HTMLInputElement);
  #source = find(this.#form, "select", HTMLSelectElement);
  #file = find(this.#form, "[type=file]", HTMLInputElement);
  #replace = find(this.#form, ".replace");
  #outcome = find(this.#dialog, "[role=status]");
  #search = find(this.#dialog, "[type=search]", HTMLInputElement);
  /** @type {Speaker[]} */
  #enrolled = [];
  /** @type {Map<string, Heard>} The unnamed voices on offer, by their option's value. */
  #heard = new Map();
  #hasChanged = false;
  /** Changes wait their turn. */
  #work = Promise.resolve();
  #waiting = 0;
  #notices;
  #changed;
  #redraw;
  #streams;
  #microphone;
  #shownStream;

  /**
   * @param {import("./store.js").Store} streams
   * @param {import("./microphone.js").Microphone} microphone
   * @param {import("./notices.js").Notices} notices
   * @param {() => Stream | undefined} shownStream
   * @param {() => void} changed Called after a change, once the dialog is closed.
   * @param {() => void} redraw
   */
  constructor(streams, microphone, notices, shownStream, changed, redraw) {
    this.#notices = notices;
    this.#changed = changed;
    this.#redraw = redraw;
    this.#streams = streams;
    this.#microphone = microphone;
    this.#shownStream = shownStream;
    find(this.#dialog, ".close").onclick = () => this.#dialog.close();
    this.#dialog.onclose = () => this.#passOnChanges();
    this.#acceptDrops();
    this.#search.oninput = () => this.#showList();
    this.#form.oninput = () => {
      this.#replace.hidden = true;
      this.render();
    };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (!this.#form.ariaBusy) this.#enrol(event.submitter === this.#replace);
    };
  }

  open() {
    this.#reset();
    this.#outcome.textContent = "";
    this.#search.value = "";
    this.#dialog.showModal();
    this.render();
    const talking = this.#shownStream()?.results.speaker?.top;
    this.#source.value = [...this.#heard].find(([, { voice }]) => voice === talking)?.[0] ?? "";
    this.#attempt(async () => "");
  }

  render() {
    if (!this.#dialog.open) return;
    const stream = this.#shownStream();
    // The key holds the start, so that a choice never passes to a later stream of the same name.
    this.#heard = new Map(
      stream?.isOpen ? stream.unnamedVoices.map((voice) => [`${stream.start.at} ${voice}`, { stream, voice }]) : [],
    );
    /** @type {[string, string][]} */
    const voices = [...this.#heard].map(([key, { voice }]) => [key, `${voice} on ${stream?.id}`]);
    syncChildren(
      this.#source,
      [["", "Choose…"], ...voices, [FROM_FILE, "A recording"]],
      () => new Option(),
      (option, text, key) => {
        if (!option.hasAttribute("value")) option.setAttribute("value", key);
        setText(option, text);
      },
    );
    const isOwnVoice = stream?.id === this.#microphone.stream && voices.length === 1;
    if (isOwnVoice && !this.#source.value && !this.#dialog.ariaBusy) this.#source.value = voices[0][0];
    this.#file.hidden = this.#file.disabled = this.#source.value !== FROM_FILE;
  }

  /**
   * The dialog hides the page's own notices.
   * @param {string} message
   */
  warn(message) {
    Object.assign(this.#outcome, { className: "warning", textContent: withoutControls(message) });
  }

  #passOnChanges() {
    if (this.#hasChanged && !this.#dialog.open) {
      this.#hasChanged = false;
      this.#changed();
    }
  }

  /** Or the page behind would analyse the file. */
  #acceptDrops() {
    this.#dialog.ondragover = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
    this.#dialog.ondrop = (event) => {
      const [file, ...others] = event.dataTransfer?.files ?? [];
      if (!file) return;
      event.preventDefault();
      event.stopPropagation();
      if (others.length) return this.warn("Drop one recording at a time.");
      this.#source.value = FROM_FILE;
      this.#file.files = event.dataTransfer?.files ?? null;
      this.render();
      this.#form.requestSubmit();
    };
  }

  #reset() {
    this.#form.reset();
    this.#replace.hidden = true;
  }

  /** @param {boolean} replace */
  #enrol(replace) {
    const heard = this.#heard.get(this.#source.value);
    const file = this.#file.files?.[0];
    const query = { name: this.#name.value, replace: String(replace) };
    this.#form.ariaBusy = "true";
    this.#attempt(async () => {
      const sending = heard
        ? request(`v1/streams/${encodeURIComponent(heard.stream.id)}/speakers`, { ...query, voice: heard.voice }, POST)
        : request("v1/speakers", { ...query, file: file?.name ?? "" }, { ...POST, body: file && (await readable(file)) });
      const response = await sending.catch((error) => {
        this.#replace.hidden = !(error instanceof Refusal && error.status === TAKEN);
        throw error;
      });
      /** @type {Speaker} */
      const { name, seconds } = await response.json();
      heard?.stream.rename(heard.voice, name);
      this.#reset();
      return `Enrolled ${name} from ${Math.round(seconds)} s of speech.`;
    }).then(() => (this.#form.ariaBusy = null));
  }

  /**
   * @param {string} name
   * @param {string} newName
   */
  async #rename(name, newName) {
    const renamed = await (await request("v1/speakers", { name, new_name: newName }, { method: "PATCH" })).json();
    for (const stream of [...this.#streams.open.values(), ...this.#streams.recent]) stream.rename(name, renamed.name);
    return `Renamed ${name} to ${renamed.name}.`;
  }

  /** @param {string} name */
  async #delete(name) {
    await request("v1/speakers", { name }, { method: "DELETE" });
    return `Deleted ${name}.`;
  }

  /**
   * Runs one change at a time, says how it went, and lists the voices as they now are.
   * @param {() => Promise<string>} change Returns what it did, if anything.
   */
  #attempt(change) {
    if (!this.#waiting++) this.#outcome.className = this.#outcome.textContent = "";
    this.#dialog.ariaBusy = "true";
    return (this.#work = this.#work.then(async () => {
      try {
        const outcome = await change();
        this.#hasChanged ||= Boolean(outcome);
        this.#passOnChanges();
        if (outcome) this.#tell(outcome, false);
        this.#enrolled = await (await request("v1/speakers")).json();
      } catch (error) {
        this.#tell(`That did not work: ${explain(error)}.`, true);
      }
      if (!--this.#waiting) this.#dialog.ariaBusy = null;
      this.#showList();
      this.#redraw();
    }));
  }

  /**
   * After what the changes before it brought. The dialog may have been closed meanwhile.
   * @param {string} message
   * @param {boolean} isFailure
   */
  #tell(message, isFailure) {
    if (!this.#dialog.open) return isFailure ? this.#notices.report(message) : this.#notices.tell(message);
    this.#outcome.append(withoutControls(this.#outcome.textContent ? ` ${message}` : message));
    if (isFailure) this.#outcome.className = "warning";
  }

  #showList() {
    const wanted = this.#search.value.trim().toLowerCase();
    const matches = this.#enrolled.filter(({ name }) => name.toLowerCase().includes(wanted));
    this.#search.hidden = !wanted && matches.length <= MOST_LISTED;
    fill(this.#dialog, {
      count: matches.length > MOST_LISTED ? `${MOST_LISTED} of ${matches.length.toLocaleString("en")}` : "",
    });
    syncChildren(
      find(this.#dialog, ".enrolled"),
      matches.slice(0, MOST_LISTED).map((speaker) => [speaker.name, speaker]),
      () => clone("voice"),
      (row, speaker) => this.#showRow(row, speaker),
    );
  }

  /**
   * @param {HTMLElement} row
   * @param {Speaker} speaker
   */
  #showRow(row, { name, seconds }) {
    const field = find(row, "input", HTMLInputElement);
    const [rename, remove] = [find(row, ".rename"), find(row, ".delete")];
    field.defaultValue = name;
    row.style.setProperty("--colour", colourOf("speaker", name));
    row.ariaLabel = name;
    fill(row, { seconds: `${Math.round(seconds)} s` });
    field.oninput = () => (rename.hidden = field.value === field.defaultValue);
    row.onsubmit = (event) => {
      event.preventDefault();
      if (rename.hidden) return;
      const newName = field.value;
      // If it is accepted, a new row takes this one's place.
      this.#attempt(() => this.#rename(name, newName)).then(() => ([field.value, rename.hidden] = [name, true]));
    };
    remove.onclick = () => {
      if (confirm(`Delete the voice of ${name}? This cannot be undone.`)) this.#attempt(() => this.#delete(name));
    };
  }
}
