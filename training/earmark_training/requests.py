"""`python -m earmark_training.requests --out DIR`: synthetic callers who ask for a language, for `earmark evaluate`."""

import shutil
import subprocess
from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path

from earmark.datasets.manifest import Clip
from earmark.errors import EarmarkError
from earmark.evaluation.trials import STANDARD_CANDIDATES
from earmark.language.codes import NAMES
from earmark_training.command import run
from earmark_training.debian import write_manifest

_REQUESTS = (
    "{}, please.",
    "{}.",
    "Do you speak {}?",
    "No English, {}.",
    "Hi, could I speak with somebody in {}?",
    "I need an interpreter, {} please.",
    "Good morning, does anyone there speak {}?",
    "Sorry, I only speak {}.",
)
_MENTIONS = ("I don't speak {}.", "My {} teacher called.", "Not {}, sorry.", "The letter was written in {}.")
_OWN = {
    "es": ("Español.", "En español, por favor."),
    "fr": ("Français.", "Français, s'il vous plaît."),
    "de": ("Deutsch.", "Auf Deutsch, bitte."),
    "it": ("Italiano.", "In italiano, per favore."),
}
_ENGLISH_VOICES = ("slt", "rms", "awb")


def write(*, out: Path) -> None:
    """Write the recordings, and english.csv and own.csv, which list those in English and in the language itself.

    Args:
        out: The folder to create.
    """
    if missing := [program for program in ("flite", "espeak-ng") if not shutil.which(program)]:
        raise EarmarkError(f"this needs Debian's {' and '.join(missing)}")
    out.mkdir(parents=True, exist_ok=True)
    write_manifest(out / "english.csv", "dev", [*_in_english(out.resolve())])
    write_manifest(out / "own.csv", "dev", [*_in_their_own(out.resolve())])


def _in_english(out: Path) -> Iterator[Clip]:
    sentences = product((*_REQUESTS, *_MENTIONS), [code for code in STANDARD_CANDIDATES if code != "en"])
    for number, ((sentence, code), voice) in enumerate(zip(sentences, cycle(_ENGLISH_VOICES))):
        path, request = out / f"english-{number}.wav", code if sentence in _REQUESTS else ""
        subprocess.run(["flite", "-voice", voice, "-t", sentence.format(NAMES[code]), "-o", path], check=True)
        yield Clip(path=path, language="en", request=request)


def _in_their_own(out: Path) -> Iterator[Clip]:
    for code, sentences in _OWN.items():
        for number, (sentence, variant) in enumerate(product(sentences, ("m3", "f2", "m7"))):
            path = out / f"{code}-{number}.wav"
            subprocess.run(["espeak-ng", "-v", f"{code}+{variant}", "-s", "150", "-w", path, sentence], check=True)
            yield Clip(path=path, language=code, request=code)


if __name__ == "__main__":
    run(write)
