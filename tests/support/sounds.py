"""Audio whose right answers are known."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.audio.files import read
from earmark.common.assets import DEMO_RECORDING
from earmark.common.units import RATE
from tests.support.needs import CORPUS, need, need_program

HOLD_MUSIC = Path("/usr/share/asterisk/moh")


class Voice(NamedTuple):
    """Four seconds of a `dev` recording, with its publisher's labels. The models find these ones easy."""

    file: str
    start: float
    language: str
    gender: str

    def samples(self, rate=RATE):
        need((CORPUS / self.file).exists(), f"real recordings in {CORPUS} (or set TEST_CORPUS)")
        return read(CORPUS / self.file, rate)[round(self.start * rate) :][: 4 * rate]


RUSSIAN_WOMAN = Voice("commonvoice/9a5f172d68.opus", 0.6, "ru", "female")
SPANISH_MAN = Voice("commonvoice/dfbaef7d1f.opus", 0.7, "es", "male")


def synthetic_english(seconds=3, rate=RATE):
    """The demo's first voice, a woman's, for tests that can do without the corpus."""
    return read(DEMO_RECORDING, rate)[: round(seconds * rate)]


def tone(hertz, seconds, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def turns(first, second):
    """A stereo call in which each party speaks once."""
    return np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))], axis=1)


def s16le(samples):
    return np.round(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def cut_at_random(sequence, seed, pieces=40):
    """Some of the pieces are empty or tiny."""
    cuts = np.random.default_rng(seed).integers(len(sequence), size=pieces)
    edges = [0, *sorted([*cuts, *cuts[:3], *cuts[3:6] + 1]), len(sequence)]
    return [sequence[edges[i] : edges[i + 1]] for i in range(len(edges) - 1)]


def encode(samples, path, options=""):
    """Save `[samples]` or `[samples, channels]` with the system's FFmpeg, not the one that Earmark reads with."""
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    raw = f"-v error -f f32le -ar {RATE} -ac {channels} -i - {options}"
    command = [need_program("ffmpeg", "ffmpeg"), *raw.split(), f"file:{path}"]
    subprocess.run(command, input=samples.astype("<f4").tobytes(), check=True)
    return path
