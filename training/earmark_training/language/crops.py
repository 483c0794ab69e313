"""Crops of speech like the windows that the engine scores."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d

from earmark.common.units import FRAME_SAMPLES, FRAMES_PER_SECOND, RATE, Floats
from earmark.datasets.manifest import Clip
from earmark_training.corpus import Source

_MARGIN_FRAMES = 20


class Utterance(NamedTuple):
    clip: Clip
    samples: Floats
    """Without its long pauses."""


def utterances(
    sources: Sequence[Source], seed: int, most_a_language: float = np.inf, seconds: float = 1
) -> list[Utterance]:
    """Those with a language and so many seconds of speech, shuffled."""
    chosen = []
    counts: Counter[str] = Counter()
    for index in np.random.default_rng(seed).permutation(len(sources)):
        clip, is_speech = sources[index].clip, sources[index].speech > 0.5
        if clip.language and is_speech.sum() >= seconds * FRAMES_PER_SECOND and counts[clip.language] < most_a_language:
            kept = maximum_filter1d(is_speech, 2 * _MARGIN_FRAMES + 1).repeat(FRAME_SAMPLES)
            chosen.append(Utterance(clip, sources[index].samples[: len(kept)][kept]))
            counts[clip.language] += 1
    return chosen


class Cropper:
    def __init__(self, spoken: Sequence[Utterance]) -> None:
        self._spoken = spoken
        self._by_voice: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for row, (clip, _) in enumerate(spoken):
            self._by_voice[clip.speaker, clip.language].append(row)

    def crop(self, rng: Generator, row: int, seconds: float) -> Floats:
        """A short utterance runs on into the speaker's others, and then into silence."""
        clip, samples = self._spoken[row]
        length = round(seconds * RATE)
        if rng.random() < 0.6:
            start = rng.integers(max(1, len(samples) - length))
        else:  # As a call begins.
            start = rng.integers(_MARGIN_FRAMES * FRAME_SAMPLES)
        pieces = [samples[start:]]
        for other in rng.permutation(self._by_voice[clip.speaker, clip.language]):
            if other != row and sum(map(len, pieces)) < length:
                pieces.append(self._spoken[other].samples)
        return np.concatenate(pieces, dtype=np.float32)[:length]
