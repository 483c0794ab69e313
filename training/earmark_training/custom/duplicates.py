"""Finds copies of a recording, even at another level or rate, or in another format."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy.signal import correlate

from earmark.common.units import RATE, Floats
from earmark_training.custom.discovery import Unusable
from earmark_training.custom.recordings import Recording
from earmark_training.custom.workspace import progress

_SAME_LENGTH_SECONDS = 0.15
"""Encoders pad."""
_ALIKE_FINGERPRINTS, _ALIKE_WAVES = 0.85, 0.95
_MOST_COMPARED = 2
_COMPARED_HOPS = 300
_KEPT_FIRST = ("test", "validation", "train")


def without_duplicates(recordings: Sequence[Recording]) -> tuple[list[Recording], list[Unusable]]:
    """Keeps one of each set of copies, the test split's if it has one; or none, if their labels differ."""
    kept, dropped = set(), []
    for copies in _sets_of_copies(recordings):
        first, *others = sorted(copies, key=lambda row: (_KEPT_FIRST.index(recordings[row].split), row))
        original = recordings[first]
        if conflict := next((recordings[row] for row in others if recordings[row].label != original.label), None):
            labels = f"{original.label!r} as {original.path} and {conflict.label!r} as {conflict.path}"
            dropped += [Unusable(recordings[row].path, f"is a duplicate, labelled {labels}") for row in copies]
            continue
        kept.add(first)
        for row in others:
            where = f", which is in the {original.split} part" if recordings[row].split != original.split else ""
            dropped.append(Unusable(recordings[row].path, f"is a duplicate of {original.path}{where}"))
    return [recording for row, recording in enumerate(recordings) if row in kept], dropped


def _sets_of_copies(recordings: Sequence[Recording]) -> list[list[int]]:
    @lru_cache(64)
    def wave(row: int) -> Floats:
        samples = recordings[row].read(RATE)[:_COMPARED_HOPS].ravel()
        return samples / (np.linalg.norm(samples) + np.float32(1e-9))

    sets: dict[int, list[int]] = {}
    for row, similar in _likely_copies(recordings):
        matches = (one for one in similar if np.abs(correlate(wave(row), wave(one), method="fft")).max() > _ALIKE_WAVES)
        match = next(matches, None)
        sets[row] = [] if match is None else sets[match]
        sets[row].append(row)
    return [copies for row, copies in sets.items() if copies[0] == row]


def _likely_copies(recordings: Sequence[Recording]) -> Iterator[tuple[int, list[int]]]:
    """Each recording, with the earlier ones that are as long and most like it."""
    order = np.argsort([recording.seconds for recording in recordings], kind="stable")
    seconds = np.array([recordings[row].seconds for row in order])
    fingerprints = np.array([recordings[row].analysis.fingerprint for row in order])
    for place in progress(range(len(recordings)), "Finding duplicates", len(recordings)):
        start = np.searchsorted(seconds, seconds[place] - _SAME_LENGTH_SECONDS)
        similarity = fingerprints[start:place] @ fingerprints[place]
        best = np.argsort(-similarity, kind="stable")[:_MOST_COMPARED]
        yield int(order[place]), order[start + best[similarity[best] > _ALIKE_FINGERPRINTS]].tolist()
