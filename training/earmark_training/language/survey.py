"""Looks at many speakers in many conditions: what the heads and the calibration are fitted on."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.progress import track

from earmark.language.whisper import Whisper
from earmark.manifest import Clip
from earmark.units import RATE, Floats
from earmark_training.augment import augment
from earmark_training.language.crops import Cropper, Utterance

_SECONDS = (0.7, 1.1, 1.6, 2.2, 3.0, 3.0, 4.5)


class Survey(NamedTuple):
    """A row for each look."""

    clips: list[Clip]
    seconds: Floats
    logits: Floats
    voices: Floats


def survey(whisper: Whisper, spoken: Sequence[Utterance], noises: Sequence[Floats], looks: int, seed: int) -> Survey:
    """Speakers who have few recordings are heard nearly as often as those who have many."""
    rng, cropper = np.random.default_rng(seed), Cropper(spoken)
    recordings = Counter(clip.speaker for clip, _ in spoken)
    odds = np.array([recordings[clip.speaker] ** -0.7 if clip.speaker else 1 for clip, _ in spoken])
    rows = np.searchsorted(odds.cumsum(), (np.arange(looks) + 0.5) * odds.sum() / looks)
    seconds, answers = [], []
    for row in track(rows, "Looking"):
        crop = augment(rng, cropper.crop(rng, row, rng.choice(_SECONDS)), noises, telephone_share=0.7, harshness=0.4)
        seconds.append(len(crop) / RATE)
        answers.append(whisper.raw(crop))
    logits, voices = map(np.array, zip(*answers, strict=True))
    return Survey([spoken[row].clip for row in rows], np.array(seconds), logits, voices)
