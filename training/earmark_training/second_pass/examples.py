"""Short windows of each speaker, and spliced conversations, as the statistics of Whisper's first layers."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.audio.files import read
from earmark.common.units import HOP_SAMPLES, RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.evaluation.conversations import Conversation, without_long_pauses
from earmark.evaluation.measurements.speakers import by_speaker
from earmark.speakers.second_pass.whisper import EarlyWhisper, windows
from earmark_training.augment import acted, augment
from earmark_training.diarization.examples import Example, with_outputs

_HOPS, _FEWEST_HOPS, _SECONDS_A_WINDOW = (15, 31), 6, 3
_TELEPHONE_SHARE, _HARSHNESS = 0.75, 0.6


class Hearing(NamedTuple):
    change: Callable[[Generator, Floats], Floats]
    fewest: int
    most: int
    """Windows of a speaker."""


HEARINGS = {"plain": Hearing(lambda _, samples: samples, 2, 6), "acted": Hearing(acted, 1, 3)}


class Window(NamedTuple):
    clip: Clip
    statistics: Floats
    """Their mean over its hops."""


class Heard(NamedTuple):
    """A conversation."""

    example: Example
    statistics: Floats
    """With a row for each hop of speech."""

    def beginning(self, hops: int) -> "Heard":
        length, *rows = self.example
        return Heard(Example(length, *(own[:hops] for own in rows)), self.statistics[:hops])


def hear_windows(
    whisper: EarlyWhisper, clips: Sequence[Clip], noises: Sequence[Clip], hearing: str, seed: int
) -> list[Window]:
    """Each has a room, a background and a line of its own."""
    rng, (change, fewest, most) = np.random.default_rng([seed, *hearing.encode()]), HEARINGS[hearing]
    sounds, found = [read(clip.path) for clip in noises] or [rng.normal(size=RATE)], []
    for own in by_speaker(clips).values():
        speech = cache(lambda clip: without_long_pauses(read(clip.path)[round(clip.onset * RATE) :]))
        seconds = sum((clip.seconds or 0) - clip.onset for clip in own)
        for index in islice(
            cycle(rng.permutation(len(own))), np.clip(round(seconds / _SECONDS_A_WINDOW), fewest, most)
        ):
            samples = speech(own[index])
            if (hops := min(int(rng.integers(*_HOPS)), len(samples) // HOP_SAMPLES - 1)) < _FEWEST_HOPS:
                continue
            length = (hops + 1) * HOP_SAMPLES  # The change may shorten it a little.
            changed = change(rng, samples[rng.integers(len(samples) - length + 1) :][:length])
            window = augment(rng, changed, sounds, _TELEPHONE_SHARE, _HARSHNESS)[: hops * HOP_SAMPLES]
            statistics = whisper.statistics(window.reshape(hops, -1))
            found.append(Window(own[index], statistics.mean(axis=0).astype(np.float16)))
    return found


def hear_conversations(whisper: EarlyWhisper, talks: Iterable[Conversation]) -> list[Heard]:
    return [
        Heard(example, np.vstack([whisper.statistics(hops[own]) for own in windows(example.spoken)], dtype=np.float16))
        for example, hops in with_outputs(talks)
    ]
