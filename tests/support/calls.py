"""Whole calls, built from Debian's telephone prompts and the corpus."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from earmark.audio.files import read
from earmark.audio.pcm import decode, encode_mulaw
from tests.support.needs import CORPUS, need, need_program

RATE = 8000
CASES = CORPUS.parent / "cases"
_SOUNDS = Path("/usr/share/asterisk/sounds")
_VOICES = {"en": "en_US_f_Allison", "es": "es_MX_f_Allison", "fr": "fr_CA_f_June", "it": "it_IT_m_Carlo"}


def prompt_path(language, name="vm-intro"):
    path = _SOUNDS / _VOICES[language] / f"{name}.wav"
    need(path.exists(), "telephone prompts (Debian: asterisk-core-sounds-*-wav)")
    return path


def prompt(language, name="vm-intro", decibels=-26):
    return at_level(read(prompt_path(language, name), RATE), decibels)


def case(name):
    need((CASES / f"{name}.wav").exists(), f"the sample calls in {CASES}")
    return read(CASES / f"{name}.wav", RATE)


def at_level(samples, decibels):
    return (samples * 10 ** (decibels / 20) / samples.std()).astype(np.float32)


def line(seconds, *parts):
    """Each part is when it starts and its samples. They are mixed over faint noise, through μ-law."""
    mixed = np.random.default_rng(0).normal(0, 3e-4, round(seconds * RATE)).astype(np.float32)
    for start, samples in parts:
        room = mixed[round(start * RATE) :][: len(samples)]
        room += samples[: len(room)]
    return decode(encode_mulaw(mixed), "mulaw")


def decisions(events):
    return [event for event in events if event.type == "decision"]


def said(text, voice="rms"):
    """By a synthetic voice, at the usual level."""
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run([need_program("flite", "flite"), "-voice", voice, "-t", text, "-o", file.name], check=True)
        return at_level(read(Path(file.name), RATE), -26)
