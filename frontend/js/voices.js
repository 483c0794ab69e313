// Enrols, renames and deletes voices.

import { readable, Refusal, request } from "./api.js";
import { colourOf, voiceNumbers } from "./colours.js";
import { clone, fill, find, setOptions, syncChildren } from "./dom.js";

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
  #list = find(this.#dialog, ".enrolled");
  #search = find(this.#dialog, "[type=search]", HTMLInputElement);
  /** @type {Speaker[]} */
  #enrolled = [];
  /** @type {Map<string, Heard>} The unnamed voices on offer, by their option's value. */
  #heard = new Map();
  /** @type {WeakSet<File>} These make way for the next file that is dropped. Others wait in the form for their turn. */
  #refused = new WeakSet();
  /** What the voices were like when they were last listed. */
  #listed = "";
  /** Changes wait their turn. */
  #work = Promise.resolve();
  #waiting = 0;
  #changes = 0;
  #page;
  #microphone;
  #shownStream;

  /**
   * @param {import("./main.js").Page} page
   * @param {import("./microphone.js").Microphone} microphone
   * @param {() => Stream | undefined} shownStream
   */
  constructor(page, microphone, shownStream) {
    this.#page = page;
    this.#microphone = microphone;
    this.#shownStream = shownStream;
    find(this.#dialog, ".close").onclick = () => this.#dialog.close();
    this.#dialog.onclose = () => this.#waiting || page.notices.clear("voices");
    this.#acceptDrops();
    this.#search.oninput = () => this.#showList();
    this.#form.oninput = () => {
      this.#replace.hidden = true;
      this.render();
    };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#enrol(event.submitter === this.#replace);
    };
  }

  open() {
    this.#form.reset();
    this.#replace.hidden = true;
    this.#search.value = this.#listed = "";
    this.#dialog.showModal();
    this.render();
    const talking = this.#shownStream()?.results.speaker?.top;
    this.#source.value = [...this.#heard].find(([, { voice }]) => voice === talking)?.[0] ?? "";
  }

  render() {
    if (!this.#dialog.open) return;
    const { connection, store } = this.#page;
    const revision = `${connection.count} ${store.voiceChanges}`;
    if (revision !== this.#listed) {
      this.#listed = revision;
      this.#queue();
    }

    const stream = this.#shownStream();
    // The key holds the identity, so that a choice never passes to a later stream of the same name.
    this.#heard = new Map(
      stream?.isOpen ? stream.unnamedVoices.map((voice) => [`${stream.identity} ${voice}`, { stream, voice }]) : [],
    );
    /** @type {[string, string][]} */
    const voices = [...this.#heard].map(([key, { voice }]) => [key, `${voice} on ${stream?.id}`]);
    setOptions(this.#source, [["", "Choose…"], ...voices, [FROM_FILE, "A recording"]]);
    const isOwnVoice = stream?.id === this.#microphone.stream && voices.length === 1;
    if (isOwnVoice && !this.#source.value && !this.#dialog.ariaBusy) this.#source.value = voices[0][0];
    this.#file.hidden = this.#file.disabled = this.#source.value !== FROM_FILE;
  }

  /** Or the page behind would analyse the file. */
  #acceptDrops() {
    this.#dialog.ondragover = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
    this.#dialog.ondrop = (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      event.stopPropagation();
      this.#chooseFiles([...this.#files.filter((file) => !this.#refused.has(file)), ...event.dataTransfer.files]);
      this.#form.requestSubmit();
    };
  }

  get #files() {
    return [...(this.#file.files ?? [])];
  }

  /** @param {File[]} files */
  #chooseFiles(files) {
    const list = new DataTransfer();
    for (const file of files) list.items.add(file);
    [this.#source.value, this.#file.files] = [FROM_FILE, list.files];
    this.render();
  }

  /** @param {boolean} replaces Each recording after the first adds to the voiceprint. */
  #enrol(replaces) {
    const [name, heard, files] = [this.#name.value, this.#heard.get(this.#source.value), this.#files];
    this.#file.value = "";
    this.#replace.hidden = true;
    if (heard) {
      const path = `v1/streams/${encodeURIComponent(heard.stream.id)}/speakers`;
      const query = { name, voice: heard.voice, replace: String(replaces) };
      if (!this.#waiting) this.#add(name, () => request(path, query, POST));
      return;
    }
    for (const [index, file] of files.entries()) {
      const query = { name, file: file.name, replace: String(replaces && !index) };
      this.#add(name, async () => request("v1/speakers", query, { ...POST, body: await readable(file) }), file);
    }
  }

  /**
   * @param {string} name
   * @param {() => Promise<Response>} send
   * @param {File} [file] It goes back into the form if it fails, so that it can be tried again.
   */
  #add(name, send, file) {
    this.#change(`${name} was not enrolled`, async () => {
      const response = await send().catch((error) => {
        if (file) this.#refused.add(file);
        if (file && this.#name.value === name) this.#chooseFiles([...this.#files, file]);
        this.#replace.hidden = !(error instanceof Refusal && error.status === TAKEN);
        throw error;
      });
      /** @type {Speaker} */
      const enrolled = await response.json();
      if (this.#waiting === 1 && this.#name.value === name && !this.#files.length) this.#form.reset();
      return `Enrolled ${enrolled.name}${file ? ` from ${file.name}` : ""}. The voiceprint has ${Math.round(enrolled.seconds)} s of speech.`;
    });
  }

  /**
   * @param {string} failure
   * @param {() => Promise<string>} change Returns what it did.
   */
  #change(failure, change) {
    const [{ notices }, job] = [this.#page, `voices change ${this.#changes++}.`];
    if (!this.#waiting++) notices.clear("voices");
    return this.#queue(async () => {
      await notices.attempt(job, failure, async () => notices.tell(job, await change()));
      this.#waiting--;
    });
  }

  /**
   * Does one thing at a time, and then lists the voices as they are.
   * @param {() => Promise<void>} [work]
   */
  #queue(work) {
    this.#dialog.ariaBusy = "true";
    const done = this.#work.then(work).then(async () => {
      const isListed = await this.#page.notices.attempt("voices list", "The voices could not be listed", async () => {
        this.#enrolled = await (await request("v1/speakers")).json();
      });
      this.#list.dataset.empty = isListed ? "Nobody yet." : "";
      if (done === this.#work) this.#dialog.ariaBusy = null;
      this.#showList();
    });
    return (this.#work = done);
  }

  #showList() {
    this.#enrolled.forEach(({ name }, number) => voiceNumbers.set(name, number));
    const wanted = this.#search.value.trim().toLowerCase();
    const matches = this.#enrolled.filter(({ name }) => name.toLowerCase().includes(wanted));
    this.#search.hidden = !wanted && matches.length <= MOST_LISTED;
    fill(this.#dialog, {
      count: matches.length > MOST_LISTED ? `${MOST_LISTED} of ${matches.length.toLocaleString("en")}` : "",
    });
    syncChildren(
      this.#list,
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
    row.onsubmit = async (event) => {
      event.preventDefault();
      if (rename.hidden) return;
      const newName = field.value;
      let finalName = name;
      await this.#change(`${name} was not renamed`, async () => {
        const response = await request("v1/speakers", { name, new_name: newName }, { method: "PATCH" });
        finalName = (await response.json()).name;
        return `Renamed ${name} to ${finalName}.`;
      });
      [field.value, rename.hidden] = [name, true];
      // If it was accepted, a new row has taken this one's place, perhaps elsewhere in the list.
      const isInList = this.#list.contains(document.activeElement);
      if (isInList)
        this.#list
          .querySelector(`[data-key="${CSS.escape(finalName)}"]`)
          ?.querySelector("input")
          ?.focus();
    };
    remove.onclick = () => {
      if (!confirm(`Delete the voice of ${name}? This cannot be undone.`)) return;
      this.#change(`${name} was not deleted`, async () => {
        await request("v1/speakers", { name }, { method: "DELETE" });
        return `Deleted ${name}.`;
      });
    };
  }
}
