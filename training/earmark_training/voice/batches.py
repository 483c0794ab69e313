"""Draws balanced batches of short crops from the examples."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.common.units import Floats
from earmark.datasets.manifest import Clip
from earmark.events import AGES, GENDERS
from earmark.traits.model import STEP_FRAMES
from earmark_training.voice.examples import SPEEDS, Example

_CROP_STEPS = (30, 45, 60)
_SOUND_SHARE = 0.14
_CHILD = AGES.index("child")


class Batch(NamedTuple):
    """A row for each crop. A row of `gender` or `age` is a weighted target, or zeros when unknown."""

    vectors: Floats
    speech: Floats
    speaker: Floats
    """A class number, or -1."""
    gender: Floats
    age: Floats


class Sampler:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        clips = [example.clip for example in examples]
        names = sorted({clip.speaker for clip in clips if clip and clip.speaker})
        first_class = {name: number * len(SPEEDS) for number, name in enumerate(names)}
        self.speaker_classes = len(names) * len(SPEEDS)
        self._speakers = np.array(
            [first_class[e.clip.speaker] + e.speed if e.clip and e.clip.speaker else -1 for e in examples]
        )

        # Speakers with much audio are drawn more often, but not in proportion.
        frames: Counter[str] = Counter()
        for example in examples:
            frames[example.clip.speaker if example.clip else ""] += len(example.speech)
        odds = np.array([len(e.speech) / frames[e.clip.speaker] ** 0.6 if e.clip else 0 for e in examples])
        is_sound = np.array([clip is None for clip in clips])
        odds = (1 - _SOUND_SHARE) * odds / odds.sum() + _SOUND_SHARE * is_sound / is_sound.sum()
        self._cumulative_odds = np.cumsum(odds)

        # A change of speed also changes how old and how female a voice sounds.
        natural = [example.clip if example.speed == 0 else None for example in examples]
        self._genders = _balanced(np.array([_gender_target(clip) for clip in natural]), odds, power=1)
        self._ages = _balanced(np.array([_age_target(clip) for clip in natural]), odds, power=0.5)

    def scaling(self) -> tuple[Floats, Floats]:
        """Each feature's mean and deviation."""
        sample = np.concatenate([e.vectors[::7] for e in self._examples[::11]], dtype=np.float64)
        return sample.mean(axis=0).astype(np.float32), sample.std(axis=0).astype(np.float32)

    def draw(self, rng: Generator, size: int) -> Batch:
        rows = np.searchsorted(self._cumulative_odds, rng.random(size) * self._cumulative_odds[-1])
        length = rng.choice(_CROP_STEPS) * STEP_FRAMES
        crops = [_crop(rng, self._examples[row], length) for row in rows]
        vectors = np.array([vectors for vectors, _ in crops], np.float32)
        speech = np.array([speech for _, speech in crops], np.float32).reshape(size, -1, STEP_FRAMES).mean(2)

        # A microphone's colouring is a constant offset to the low cepstral coefficients.
        colouring = rng.normal(0, 14, (size, 1, 12)) / np.arange(1, 13) ** 0.7
        vectors[:, :, :12] += colouring * rng.random((size, 1, 1)) * 1.5
        has_speech = speech.sum(axis=1) > 6
        speakers = np.where(has_speech, self._speakers[rows], -1).astype(np.float32)
        return Batch(vectors, speech, speakers, *(t[rows] * has_speech[:, None] for t in (self._genders, self._ages)))


def _crop(rng: Generator, example: Example, length: int) -> tuple[Floats, Floats]:
    """A short example repeats."""
    spare = len(example.speech) - length
    frames = (rng.integers(spare + 1 if spare > 0 else len(example.speech)) + np.arange(length)) % len(example.speech)
    return example.vectors[frames], example.speech[frames]


def _gender_target(clip: Clip | None) -> Floats:
    if clip is None or clip.gender is None:
        return np.zeros(len(GENDERS))
    # Boys and girls sound alike, and should not blur the line between men and women.
    return np.eye(len(GENDERS))[GENDERS.index(clip.gender)] * (0.2 if clip.age_class == _CHILD else 1)


def _age_target(clip: Clip | None) -> Floats:
    """Ages are ordered, so the neighbouring classes are nearly right."""
    if clip is None or clip.age_class is None:
        return np.zeros(len(AGES))
    width = 0.45 if clip.age_class == _CHILD else 0.7
    bell = np.exp(-0.5 * ((np.arange(len(AGES)) - clip.age_class) / width) ** 2)
    return bell / bell.sum()


def _balanced(targets: Floats, odds: Floats, power: float) -> Floats:
    """Weigh each row against its class's frequency, to the given power."""
    weights = (odds @ targets + 1e-9) ** -power
    weighted = targets * weights[targets.argmax(axis=1), None]
    return (weighted / (odds @ weighted.sum(axis=1) + 1e-9)).astype(np.float32)
