"""Distillation targets: short crops of speech, with a larger Whisper's logits for each while it is still clean."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.audio.resample import resample
from earmark.audio.simulation import whispered
from earmark.common.units import RATE, Floats
from earmark.language.codes import TOKEN_CODES
from earmark.language.whisper.model import Whisper, spectrogram
from earmark_training.augment import augment
from earmark_training.language.crops import Cropper, Utterance

SECONDS = (0.7, 1.1, 1.4, 1.4, 2.0, 3.0)
_SPEEDS = (0.88, 0.94, 1, 1, 1.06, 1.12)
_TELEPHONE_SHARE, _WHISPERED_SHARE, _HARSHNESS = 0.85, 0.12, 0.6
_LABEL_BONUS = 2.0


class DistillationTargets(NamedTuple):
    """A row for each crop. They are of one length."""

    crops: Floats
    logits: Floats
    labels: Floats
    """One-hot, or zeros for a language that Whisper does not know."""

    def draw(self, rng: Generator, count: int, noises: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
        """Spectrograms in bad conditions, the teacher's logits tilted towards the label, and the label."""

        def degraded(crop: Floats) -> Floats:
            if rng.random() < _WHISPERED_SHARE:
                crop = whispered(rng, crop, int(rng.integers(12, 24)))
            return spectrogram(augment(rng, crop, noises, _TELEPHONE_SHARE, _HARSHNESS))

        rows = rng.integers(len(self.crops), size=count)
        mel = np.array([degraded(crop.astype(np.float32)) for crop in self.crops[rows]])
        return mel, self.logits[rows] + _LABEL_BONUS * self.labels[rows], self.labels[rows]


def make_targets(
    teacher: Whisper, spoken: Sequence[Utterance], seconds: float, count: int, rng: Generator, threads: int
) -> DistillationTargets:
    languages = np.array([utterance.clip.language for utterance in spoken])
    sizes, cropper, length = Counter(languages), Cropper(spoken), round(seconds * RATE)
    odds = np.array([sizes[language] ** -0.5 * (1 if language in TOKEN_CODES else 0.4) for language in languages])
    rows = rng.choice(len(odds), count, p=odds / odds.sum())

    def crop(row: int) -> Floats:
        speed = rng.choice(_SPEEDS)  # It makes another voice of the same words.
        samples = resample(cropper.crop(rng, row, seconds * speed), round(RATE * speed), RATE)
        return np.pad(samples, (0, length))[:length]

    crops = [crop(row) for row in rows]
    with ThreadPoolExecutor(threads) as pool:
        logits = [logits for logits, _ in pool.map(teacher.raw, crops)]
    labels = (languages[rows, None] == np.array(TOKEN_CODES)).astype(np.float32)
    return DistillationTargets(np.array(crops, np.float16), np.array(logits), labels)
