// Lets a player sound one channel of its file, in both ears.

/** The most that a browser will split. */
const MOST_CHANNELS = 32;

export class ChannelPlayer {
  /** @type {{context: AudioContext, source: AudioNode, splitter: AudioNode} | undefined} Made when first needed. */
  #graph;
  #channel = 0;
  #audio;

  /** @param {HTMLAudioElement} audio */
  constructor(audio) {
    this.#audio = audio;
    // A context that was made without a click is silent until it is resumed after one.
    audio.addEventListener("play", () => this.#graph?.context.resume());
  }

  /** @param {number} channel Counted from 1, or 0 for the file as it is. */
  choose(channel) {
    if (channel === this.#channel) return;
    this.#channel = channel;
    const { context, source, splitter } = (this.#graph ??= this.#build());
    source.disconnect();
    splitter.disconnect();
    if (channel) source.connect(splitter).connect(context.destination, channel - 1);
    else source.connect(context.destination);
  }

  #build() {
    const context = new AudioContext();
    return {
      context,
      source: context.createMediaElementSource(this.#audio),
      splitter: context.createChannelSplitter(MOST_CHANNELS),
    };
  }
}
