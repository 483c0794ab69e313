"""Each recording's windows as features: once as recorded, and a few times augmented."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from earmark.common.units import RATE, Floats
from earmark.custom.card import Segmentation
from earmark.evaluation.statistics import balanced, numbered
from earmark_training.augment import Effect, augment, outdoors, retime
from earmark_training.custom.recordings import Recording
from earmark_training.custom.workspace import Workspace
from earmark_training.sounds import any_sound, coloured_noise

Numbers = NDArray[np.int_]
Mask = NDArray[np.bool_]

_TELEPHONE_SHARE, _HARSHNESS = 0.3, 0.7
_EARLY_SHARE, _SHORTEST_EARLY_HOPS = 0.25, 5
"""A live model is also asked about windows that are not full yet."""


class Encoder(NamedTuple):
    """From a window's samples and their rate to what a family learns from."""

    name: str
    encode: Callable[[Floats, int], Floats]
    identity: object = None


@dataclass(frozen=True)
class Examples:
    """A row for each copy of each window, clean or augmented."""

    features: NDArray[np.object_]
    hops: Numbers
    labels: Numbers
    recordings: Numbers
    sources: Numbers
    windows: Numbers
    is_clean: Mask

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Mask | Numbers) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))

    @property
    def clean(self) -> Self:
        return self[self.is_clean]

    @cached_property
    def weights(self) -> Floats:
        """Every class counts the same, and within it a window by its length. They sum to 1."""
        return balanced(self.hops.astype(float), self.labels)

    def matrix(self) -> Floats:
        """The features' rows, one under another."""
        return np.concatenate(self.features.tolist(), dtype=np.float32)


@dataclass(frozen=True)
class Preprocessing:
    """How recordings become examples."""

    segmentation: Segmentation
    effects: tuple[Effect, ...] = ()
    copies: int = 0
    seed: int = 0

    def examples(
        self, recordings: Sequence[Recording], labels: Sequence[str], encoder: Encoder, workspace: Workspace
    ) -> Examples:
        def encoded(recording: Recording) -> list[tuple[int, Floats]]:
            def make() -> list[tuple[int, Floats]]:
                return [
                    (len(hops), encoder.encode(hops.ravel(), self.segmentation.rate))
                    for hops in self._windows(recording)
                ]

            return workspace.cached("features", (recording.audio_key, self, encoder.name, encoder.identity), make)

        per_recording = workspace.map(encoded, recordings, f"Features for {encoder.name}")
        rows = [row for own in per_recording for row in own]
        owners = np.repeat(np.arange(len(recordings)), [len(own) for own in per_recording])
        windows, copies = np.divmod(np.arange(len(rows)), 1 + self.copies)
        return Examples(
            features=np.fromiter((features for _, features in rows), object),
            hops=np.array([hops for hops, _ in rows]),
            labels=np.array([labels.index(recording.label) for recording in recordings])[owners],
            recordings=owners,
            sources=numbered([recording.source for recording in recordings])[owners],
            windows=windows,
            is_clean=copies == 0,
        )

    def _windows(self, recording: Recording) -> Iterator[Floats]:
        """A window's copies are made from it alone, so they share nothing with its neighbours."""
        hops = recording.read(self.segmentation.rate)
        rng = np.random.default_rng([self.seed, zlib.crc32(recording.levels.round().astype(np.int8).tobytes())])
        for window in recording.windows(self.segmentation):
            yield hops[window]
            for _ in range(self.copies):
                yield self._augmented(rng, hops[window])

    def _augmented(self, rng: Generator, hops: Floats) -> Floats:
        segmentation, size = self.segmentation, self.segmentation.hop_samples
        if "shift" in self.effects and len(hops) > 3 * _SHORTEST_EARLY_HOPS and rng.random() < _EARLY_SHARE:
            hops = hops[rng.integers(len(hops) // 2) :][: rng.integers(_SHORTEST_EARLY_HOPS, len(hops))]
        samples = retime(rng, hops.ravel(), self.effects, segmentation.rate)
        length = min(-(-len(samples) // size), segmentation.window) * size
        samples = _of_length(samples, length)
        if not segmentation.is_for_speech:
            samples = outdoors(rng, samples, self.effects)
        samples = augment(rng, samples, self._noises, _TELEPHONE_SHARE, _HARSHNESS, self.effects, segmentation.rate)
        return _of_length(samples, length).astype(np.float32).reshape(-1, size)

    @cached_property
    def _noises(self) -> list[Floats]:
        """Music and chirps are background to speech, but could be what a model for any sound is about."""
        rng, make = np.random.default_rng(self.seed), any_sound if self.segmentation.is_for_speech else coloured_noise
        return [make(rng, 4 * RATE) for _ in range(24)]


class Beginnings(Preprocessing):
    """Each recording's first window at the lengths at which a live model is asked about it."""

    def _windows(self, recording: Recording) -> Iterator[Floats]:
        hops, length = recording.read(self.segmentation.rate), _SHORTEST_EARLY_HOPS
        for window in recording.windows(self.segmentation)[:1]:
            while length < len(window):
                yield hops[window[:length]]
                length *= 2


def _of_length(samples: Floats, length: int) -> Floats:
    return np.pad(samples[:length], (0, max(0, length - len(samples))))
