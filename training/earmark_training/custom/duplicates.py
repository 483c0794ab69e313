"""Finds copies of a recording, even at another level or rate, or in another format."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy.signal import correlate

from earmark.common.units import RATE, Floats
from earmark_training.custom.catalogue import Unusable
from earmark_training.custom.takes import Take
from earmark_training.custom.workshop import progress

_SAME_LENGTH_SECONDS = 0.15
"""Encoders pad."""
_ALIKE_SKETCHES, _ALIKE_WAVES = 0.85, 0.95
_MOST_SUSPECTS = 2
_COMPARED_HOPS = 300
_KEPT_FIRST = ("test", "validation", "train")


def without_duplicates(takes: Sequence[Take]) -> tuple[list[Take], list[Unusable]]:
    """Keeps one of each set of copies, the test part's if it has one; or none, if their labels differ."""
    kept, dropped = set(), []
    for copies in _sets_of_copies(takes):
        first, *others = sorted(copies, key=lambda row: (_KEPT_FIRST.index(takes[row].part), row))
        original = takes[first]
        if rival := next((takes[row] for row in others if takes[row].label != original.label), None):
            labels = f"{original.label!r} as {original.path} and {rival.label!r} as {rival.path}"
            dropped += [Unusable(takes[row].path, f"is a duplicate, labelled {labels}") for row in copies]
            continue
        kept.add(first)
        for row in others:
            where = f", which is in the {original.part} part" if takes[row].part != original.part else ""
            dropped.append(Unusable(takes[row].path, f"is a duplicate of {original.path}{where}"))
    return [take for row, take in enumerate(takes) if row in kept], dropped


def _sets_of_copies(takes: Sequence[Take]) -> list[list[int]]:
    @lru_cache(64)
    def wave(row: int) -> Floats:
        samples = takes[row].read(RATE)[:_COMPARED_HOPS].ravel()
        return samples / (np.linalg.norm(samples) + np.float32(1e-9))

    sets: dict[int, list[int]] = {}
    for row, suspects in _suspects(takes):
        twins = (one for one in suspects if np.abs(correlate(wave(row), wave(one), method="fft")).max() > _ALIKE_WAVES)
        twin = next(twins, None)
        sets[row] = [] if twin is None else sets[twin]
        sets[row].append(row)
    return [copies for row, copies in sets.items() if copies[0] == row]


def _suspects(takes: Sequence[Take]) -> Iterator[tuple[int, list[int]]]:
    """Each take, with the earlier ones that are as long and look most like it."""
    order = np.argsort([take.seconds for take in takes], kind="stable")
    seconds = np.array([takes[row].seconds for row in order])
    sketches = np.array([takes[row].survey.sketch for row in order])
    for place in progress(range(len(takes)), "Finding duplicates", len(takes)):
        start = np.searchsorted(seconds, seconds[place] - _SAME_LENGTH_SECONDS)
        likeness = sketches[start:place] @ sketches[place]
        best = np.argsort(-likeness, kind="stable")[:_MOST_SUSPECTS]
        yield int(order[place]), order[start + best[likeness[best] > _ALIKE_SKETCHES]].tolist()
