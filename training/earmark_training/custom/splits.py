"""Divides the recordings into train, validation and test splits."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from earmark.common.text import listed
from earmark.errors import EarmarkError
from earmark_training.custom.discovery import Split
from earmark_training.custom.recordings import Recording

_HELD_SHARE = 0.2
_SHORTEST_TO_CUT_SECONDS = 3


def assign_splits(recordings: Sequence[Recording], seed: int) -> list[Recording]:
    """Keeps the splits that were given, and makes the others: stratified, with each source on one side."""
    given = {recording.split for recording in recordings}
    if "train" not in given:
        raise EarmarkError("no usable recording is in the `train` split")
    if "test" not in given:  # A lone `dev` split is what its owner measures on.
        recordings = [
            replace(recording, split="test") if recording.split == "validation" else recording
            for recording in recordings
        ]
    missing: list[Split] = [
        split for split in ("test", "validation") if all(recording.split != split for recording in recordings)
    ]
    pool, held = [t for t in recordings if t.split == "train"], [t for t in recordings if t.split != "train"]
    if untrained := {recording.label for recording in held} - {recording.label for recording in pool}:
        raise EarmarkError(f"the training part has no usable recording of {listed(untrained)}")
    pool, rng = _enough_of_each(pool, len(missing) + 1), np.random.default_rng(seed)
    for number, split in enumerate(missing):
        chosen = hold_out(
            [recording.label for recording in pool], _units(pool), _HELD_SHARE, rng, len(missing) - number
        )
        held += [replace(recording, split=split) for recording, is_held in zip(pool, chosen, strict=True) if is_held]
        pool = [recording for recording, is_held in zip(pool, chosen, strict=True) if not is_held]
    for split in missing:
        if all(recording.split != split for recording in held):
            raise EarmarkError(f"no speaker or group can be spared for the {split} part; add recordings of others")
    return pool + held


def hold_out(
    labels: Sequence[Hashable], units: Sequence[Hashable], share: float, rng: Generator, leave: int = 1
) -> list[bool]:
    """Whole units that come near that share of every class, and `leave` it some units if they can."""
    members: defaultdict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for label, unit in zip(labels, units, strict=True):
        members[unit][label] += 1
    totals, held = Counter(labels), Counter[Hashable]()
    left = Counter(label for counts in members.values() for label in counts)
    order, chosen = [*members], set()
    rng.shuffle(order)

    def excess(unit: Hashable) -> float:
        """How much further from the share the classes would be with it."""
        return sum(
            n * (2 * (held[c] / totals[c] - share) + n / totals[c]) / totals[c] for c, n in members[unit].items()
        )

    def can_spare(unit: Hashable, least: int) -> bool:
        return unit not in chosen and all(left[label] > least for label in members[unit])

    def choose(unit: Hashable) -> None:
        chosen.add(unit)
        held.update(members[unit])
        left.subtract(members[unit].keys())

    for unit in order:
        if can_spare(unit, leave) and excess(unit) < 0:
            choose(unit)
    for label in totals:
        if not held[label] and (spare := [unit for unit in order if label in members[unit] and can_spare(unit, 1)]):
            choose(min(spare, key=excess))
    return [unit in chosen for unit in units]


def folds(recordings: Sequence[Recording], count: int, seed: int) -> list[list[int]]:
    """Up to so many parts, as places in `recordings`: stratified, with each source in one."""
    members = defaultdict(list)
    for place, unit in enumerate(_units(recordings)):
        members[unit].append(place)
    order, parts = [*members.values()], [list[int]() for _ in range(count)]
    np.random.default_rng(seed).shuffle(order)
    held = [Counter[str]() for _ in parts]
    for places in sorted(order, key=len, reverse=True):
        labels = [recordings[place].label for place in places]
        emptiest = min(range(count), key=lambda n: (sum(held[n][label] for label in labels), len(parts[n])))
        parts[emptiest] += places
        held[emptiest].update(labels)
    return [sorted(part) for part in parts if part]


def caveats(recordings: Sequence[Recording], *, is_cross_validated: bool = False) -> list[str]:
    """How the splits fall short of independence."""
    notes, splits_of = [], defaultdict(set)
    for recording in recordings:
        splits_of[recording.source].add(recording.split)
    if not (grouped := sum(bool(recording.group) for recording in recordings)):
        notes.append(
            "No groups were given, so each recording is its own. If several recordings share a speaker or a source, "
            "the figures are too good for new ones."
        )
    elif grouped < len(recordings):
        notes.append(f"{len(recordings) - grouped} of {len(recordings)} recordings have no group, so each is its own.")
    for split, effect in (("test", "its figures say little of new ones"), ("validation", "the choice is less sure")):
        others = {"train", "validation"} - {split}
        if shared := {
            recording.label
            for recording in recordings
            if recording.split == split and splits_of[recording.source] & others
        }:
            notes.append(
                f"The {split} part shares speakers or sources with training for {listed(shared)}, so {effect}."
            )
        absent = {one.label for one in recordings} - {one.label for one in recordings if one.split == split}
        if absent and (split == "test" or not is_cross_validated):
            notes.append(f"The {split} part has nothing of {listed(absent)}.")
    return notes


def _enough_of_each(recordings: Sequence[Recording], splits: int) -> list[Recording]:
    """A class with fewer recordings than there are parts has them cut up."""
    counts = Counter(recording.label for recording in recordings)
    cut = [
        piece
        for recording in recordings
        for piece in (
            recording.pieces(5)
            if counts[recording.label] < splits and recording.seconds >= _SHORTEST_TO_CUT_SECONDS
            else [recording]
        )
    ]
    if scarce := [label for label, count in Counter(recording.label for recording in cut).items() if count < splits]:
        raise EarmarkError(
            f"too little of {listed(scarce)}: a class needs {splits} different recordings, or one of "
            f"{_SHORTEST_TO_CUT_SECONDS} seconds. Add some, or leave it out with --classes"
        )
    return cut


def _units(recordings: Sequence[Recording]) -> list[Hashable]:
    """The sources; but where a class has only one, its recordings, or failing that their pieces."""
    sources, files = defaultdict(set), defaultdict(set)
    for recording in recordings:
        sources[recording.label].add(recording.source)
        files[recording.label].add(recording.stamp)
    return [
        recording.source
        if len(sources[recording.label]) > 1
        else recording.stamp
        if len(files[recording.label]) > 1
        else recording.audio_key
        for recording in recordings
    ]
