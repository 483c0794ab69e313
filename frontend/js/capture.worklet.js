// On the audio thread: gathers the microphone's samples into packets for the page to send.

const PACKETS_A_SECOND = 20;

class Capture extends AudioWorkletProcessor {
  #packet = new Float32Array(Math.round(sampleRate / PACKETS_A_SECOND));
  #filled = 0;

  /** @param {Float32Array[][]} inputs */
  process([[samples = new Float32Array()]]) {
    for (const sample of samples) {
      this.#packet[this.#filled++] = sample;
      if (this.#filled === this.#packet.length) {
        this.port.postMessage(this.#packet);
        this.#filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
