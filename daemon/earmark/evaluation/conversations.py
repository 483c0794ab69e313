"""Conversations that are spliced from recordings of single speakers, for measuring and for fitting diarization."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.datasets.manifest import Clip
from earmark.evaluation.scenes import at_level, in_room, on_noisy_line

LEAST_SECONDS = 8
"""Of one speaker's clips together."""
_SECONDS_A_VOICE, _LONGEST_SECONDS = 18, 60
_TURN_SECONDS, _REMARK_SECONDS = (1, 6), (0.4, 0.9)
_GAPS = ((0.1, 0.5), (-0.5, -0.1), (0.5, 2))
_GAP_SHARES, _REMARK_SHARE, _GOES_ON_SHARE = (0.7, 0.15, 0.15), 0.15, 0.15
_FRAME, _LONGEST_PAUSE_FRAMES = RATE // 20, 4

Voice: TypeAlias = Sequence[Clip]
"""One speaker's clips."""


class Conversation(NamedTuple):
    samples: Floats
    """At the telephone's rate."""
    turns: list[tuple[float, float, int]]
    """Each one's start, end, and index into `voices`."""
    voices: Sequence[Voice]

    def activity(self, hops: int) -> NDArray[np.bool_]:
        """`[hops, voices]`: who is talking."""
        times, active = (np.arange(hops) + 0.5) / HOPS_PER_SECOND, np.zeros((hops, len(self.voices)), bool)
        for start, end, voice in self.turns:
            active[:, voice] |= (start <= times) & (times < end)
        return active


def peer_voices(clips: Sequence[Clip], length: Callable[[Clip], float]) -> list[list[Voice]]:
    """The speakers who say enough, by set and language, so that neither gives a voice away."""
    groups: defaultdict[tuple[str, str], dict[str, list[Clip]]] = defaultdict(dict)
    for clip in clips:
        if clip.is_speech and clip.speaker:
            groups[clip.set, clip.language].setdefault(clip.speaker, []).append(clip)
    enough = ([own for own in group.values() if sum(map(length, own)) >= LEAST_SECONDS] for group in groups.values())
    return [[*voices] for voices in enough if voices]


def parties(
    rng: Generator, groups: Sequence[Sequence[Voice]], size: int, fit: Callable[[Sequence[Voice]], bool]
) -> Iterator[Sequence[Voice]]:
    """Groups of peers that `fit`, from each set in turn. A large set's speakers are used once before any is again."""
    by_set: defaultdict[str, list[Sequence[Voice]]] = defaultdict(list)
    for _ in range(size + 2):
        for group in groups:
            shuffled = [group[index] for index in rng.permutation(len(group))]
            some = (shuffled[first : first + size] for first in range(0, len(group) - size + 1, size))
            by_set[group[0][0].set] += filter(fit, some)
    queues = [iter(found) for found in by_set.values()]
    longest = max(map(len, by_set.values()), default=0)
    return filter(None, (next(queue, None) for queue in islice(cycle(queues), longest * len(queues))))


def spliced_conversation(rng: Generator, voices: Sequence[Voice], samples: Callable[[Clip], Floats]) -> Conversation:
    """Turns, remarks and overlaps until somebody has no more to say. All share one room and one telephone line."""
    seconds = min(_SECONDS_A_VOICE * max(2, len(voices)), _LONGEST_SECONDS)
    speeches = [at_level(_speech(rng, voice, samples, seconds), rng.uniform(-3, 3)) for voice in voices]
    mixed = np.zeros((seconds + 10) * RATE, np.float32)
    turns: list[tuple[float, float, int]] = []
    start, speaker = rng.uniform(0.2, 1), 0
    while start < seconds and len(speeches[speaker]) >= RATE:
        is_first = all(speaker != earlier for *_, earlier in turns)
        is_remark = not is_first and rng.random() < _REMARK_SHARE
        length = round(rng.uniform(*(_REMARK_SECONDS if is_remark else _TURN_SECONDS)) * RATE)
        turn, speeches[speaker] = np.split(speeches[speaker], [length])
        mixed[round(start * RATE) :][: len(turn)] += turn
        turns.append((start, end := start + len(turn) / RATE, speaker))
        others = [voice for voice in range(len(voices)) if voice != speaker and len(speeches[voice]) >= RATE]
        if len(voices) > 1 and not others:
            break
        goes_on = not others or (rng.random() < _GOES_ON_SHARE and len(speeches[speaker]) >= RATE)
        gap = rng.uniform(*_GAPS[rng.choice(len(_GAPS), p=_GAP_SHARES)])
        start = end + (abs(gap) if goes_on or is_remark else gap)
        if not goes_on:  # Whoever has had the fewest turns is the likeliest to be next.
            speaker = min(others, key=lambda voice: sum(one[2] == voice for one in turns) + 2 * rng.random())
    spoken = mixed[: round((turns[-1][1] + 0.5) * RATE)]
    return Conversation(on_noisy_line(rng, in_room(rng, spoken, rng.uniform(0.05, 0.3))), turns, voices)


def _speech(rng: Generator, voice: Voice, samples: Callable[[Clip], Floats], seconds: float) -> Floats:
    """Their clips end to end at one level, with only short pauses, so that a turn is speech throughout."""
    pieces: list[Floats] = []
    for index in rng.permutation(len(voice)):
        pieces.append(at_level(without_long_pauses(samples(voice[index])), 0))
        if sum(map(len, pieces)) > seconds * RATE:
            break
    return np.concatenate(pieces)


def without_long_pauses(samples: Floats) -> Floats:
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    decibels = 10 * np.log10(frames.var(axis=1) + 1e-12)
    floor, peak = np.percentile(decibels, [5, 95])
    is_loud = decibels > np.clip(floor + 8, peak - 30, peak - 12)
    near = np.convolve(is_loud, np.ones(_LONGEST_PAUSE_FRAMES + 1))[_LONGEST_PAUSE_FRAMES // 2 :][: len(frames)]
    return frames[near > 0].ravel()
