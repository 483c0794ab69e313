"""Divides the takes into a part to learn from, a part to choose by, and a part that only measures."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from earmark.common.text import listed
from earmark.errors import EarmarkError
from earmark_training.custom.catalogue import Part
from earmark_training.custom.takes import Take

_HELD_SHARE = 0.2
_SHORTEST_TO_CUT_SECONDS = 3


def split(takes: Sequence[Take], seed: int) -> list[Take]:
    """Keeps the parts that were given, and makes the others: stratified, with each source on one side."""
    given = {take.part for take in takes}
    if "train" not in given:
        raise EarmarkError("no usable recording is in the `train` split")
    if "test" not in given:  # A lone `dev` split is what its owner measures on.
        takes = [replace(take, part="test") if take.part == "validation" else take for take in takes]
    missing: list[Part] = [part for part in ("test", "validation") if all(take.part != part for take in takes)]
    pool, held = [t for t in takes if t.part == "train"], [t for t in takes if t.part != "train"]
    if untaught := {take.label for take in held} - {take.label for take in pool}:
        raise EarmarkError(f"the training part has no usable recording of {listed(untaught)}")
    pool, rng = _enough_of_each(pool, len(missing) + 1), np.random.default_rng(seed)
    for number, part in enumerate(missing):
        chosen = hold_out([take.label for take in pool], _units(pool), _HELD_SHARE, rng, len(missing) - number)
        held += [replace(take, part=part) for take, is_held in zip(pool, chosen, strict=True) if is_held]
        pool = [take for take, is_held in zip(pool, chosen, strict=True) if not is_held]
    for part in missing:
        if all(take.part != part for take in held):
            raise EarmarkError(f"no speaker or group can be spared for the {part} part; add recordings of others")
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


def caveats(takes: Sequence[Take]) -> list[str]:
    """How the parts fall short of independence."""
    notes, parts_of = [], defaultdict(set)
    for take in takes:
        parts_of[take.source].add(take.part)
    if not (grouped := sum(bool(take.group) for take in takes)):
        notes.append(
            "No groups were given, so each recording is its own. If several recordings share a speaker or a source, "
            "the figures are too good for new ones."
        )
    elif grouped < len(takes):
        notes.append(f"{len(takes) - grouped} of {len(takes)} recordings have no group, so each is its own.")
    for part, effect in (("test", "its figures say little of new ones"), ("validation", "the choice is less sure")):
        others = {"train", "validation"} - {part}
        if shared := {take.label for take in takes if take.part == part and parts_of[take.source] & others}:
            notes.append(f"The {part} part shares speakers or sources with training for {listed(shared)}, so {effect}.")
        if absent := {take.label for take in takes} - {take.label for take in takes if take.part == part}:
            notes.append(f"The {part} part has nothing of {listed(absent)}.")
    return notes


def _enough_of_each(takes: Sequence[Take], parts: int) -> list[Take]:
    """A class with fewer recordings than there are parts has them cut up."""
    counts = Counter(take.label for take in takes)
    cut = [
        piece
        for take in takes
        for piece in (
            take.pieces(5) if counts[take.label] < parts and take.seconds >= _SHORTEST_TO_CUT_SECONDS else [take]
        )
    ]
    if scarce := [label for label, count in Counter(take.label for take in cut).items() if count < parts]:
        raise EarmarkError(
            f"too little of {listed(scarce)}: a class needs {parts} different recordings, or one of "
            f"{_SHORTEST_TO_CUT_SECONDS} seconds. Add some, or leave it out with --classes"
        )
    return cut


def _units(takes: Sequence[Take]) -> list[Hashable]:
    """The sources; but where a class has only one, its recordings, or failing that their pieces."""
    sources, files = defaultdict(set), defaultdict(set)
    for take in takes:
        sources[take.label].add(take.source)
        files[take.label].add(take.stamp)
    return [
        take.source if len(sources[take.label]) > 1 else take.stamp if len(files[take.label]) > 1 else take.audio_key
        for take in takes
    ]
