"""The recordings, cleaned and divided, and how they are to be heard: all that is settled before any model is fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from earmark.common.text import listed
from earmark.custom.card import BUILT_IN_LABELS, Segmentation, check_labels
from earmark.datasets.manifest import Clip
from earmark.errors import EarmarkError
from earmark.events import AGES
from earmark_training.custom.catalogue import Entry, Layout, Part, Unusable, announce, catalogue, spelt_alike
from earmark_training.custom.duplicates import without_duplicates
from earmark_training.custom.examples import Numbers
from earmark_training.custom.listening import Wishes, choose_listening
from earmark_training.custom.splits import split
from earmark_training.custom.takes import Take, survey
from earmark_training.custom.workshop import Workshop


@dataclass(frozen=True)
class Selection:
    """Which of a user's recordings to use."""

    data: Path
    layout: Layout
    test: Path | None = None
    classes: Collection[str] = ()
    most: int | None = None
    """Of each class in each part."""

    def entries(self, seed: int, name: str = "", *, needs_labels: bool = True) -> tuple[list[Entry], list[Unusable]]:
        entries, unusable = catalogue(self.data, self.layout, needs_labels=needs_labels)
        if self.test:
            tested, also_unusable = catalogue(self.test, self.layout)
            paths = {entry.path.resolve() for entry in tested}  # The test folder may lie inside the other.
            entries = [entry for entry in entries if entry.path.resolve() not in paths]
            entries += [replace(entry, part="test") for entry in tested]
            unusable += also_unusable
        entries = self._of_the_classes(spelt_alike(entries))
        if name in BUILT_IN_LABELS:
            entries = _with_built_in_labels(entries, name)
        return self._few_enough(entries, seed), unusable

    def _of_the_classes(self, entries: list[Entry]) -> list[Entry]:
        labels = {entry.label.casefold(): entry.label for entry in entries}
        if strangers := [word for word in self.classes if word.casefold() not in labels]:
            raise EarmarkError(
                f"--classes: nothing is labelled {listed(strangers)}, only {listed(labels.values(), 20)}"
            )
        wanted = {labels[word.casefold()] for word in self.classes}
        return [entry for entry in entries if entry.label in wanted or not wanted]

    def _few_enough(self, entries: list[Entry], seed: int) -> list[Entry]:
        rows: dict[tuple[str, Part], list[int]] = {}
        for row in np.random.default_rng(seed).permutation(len(entries)).tolist():
            rows.setdefault((entries[row].label, entries[row].part), []).append(row)
        return [entries[row] for row in sorted(row for own in rows.values() for row in own[: self.most])]


@dataclass(frozen=True)
class Study:
    takes: list[Take]
    labels: list[str]
    segmentation: Segmentation
    unusable: list[Unusable]

    def rows(self, *parts: Part) -> Numbers:
        return np.flatnonzero([take.part in parts for take in self.takes])

    def truth(self, rows: Numbers) -> list[int]:
        return [self.labels.index(self.takes[row].label) for row in rows]


def prepare(selection: Selection, name: str, wishes: Wishes, seed: int, workshop: Workshop) -> Study:
    entries, unusable = selection.entries(seed, name)
    takes, unreadable = survey(entries, workshop)
    takes, duplicates = without_duplicates(takes)
    unusable = unreadable + duplicates + unusable  # Only the first few are announced.
    labels = sorted({entry.label for entry in entries})
    if len(labels) < 2:
        announce(unusable)
        raise EarmarkError(f"{selection.data}: a model needs at least two classes, and there is only {labels[0]!r}")
    if lost := set(labels) - {take.label for take in takes}:
        example = next(bad for bad in unusable if any(e.path == bad.path and e.label in lost for e in entries))
        raise EarmarkError(f"no recording of {listed(lost)} is usable; {example.path}: {example.reason}")

    takes = split(takes, seed)
    segmentation = choose_listening([take for take in takes if take.part != "test"], wishes)
    # A test recording that the model will not hear stays, and counts against it.
    unheard = [take for take in takes if take.part != "test" and not take.activity(segmentation).any()]
    unusable += [
        Unusable(take.path, "has no speech" if segmentation.is_for_speech else "is too quiet") for take in unheard
    ]
    takes = [take for take in takes if take not in unheard]
    _check_heard(takes, labels, segmentation)
    return Study(takes, labels, segmentation, unusable)


def _check_heard(takes: Sequence[Take], labels: Sequence[str], segmentation: Segmentation) -> None:
    heard = [take for take in takes if take.activity(segmentation).any()]
    untaught = set(labels) - {take.label for take in heard if take.part == "train"}
    empty = {f"the {part} part" for part in ("validation", "test") if all(take.part != part for take in heard)}
    if where := listed(untaught or empty):
        if segmentation.is_for_speech:
            raise EarmarkError(f"no speech was found in {where}; for other sounds, use --kind sound")
        raise EarmarkError(f"{where}: nothing is louder than {segmentation.silence_db:g} dBFS")


def _with_built_in_labels(entries: Sequence[Entry], name: str) -> list[Entry]:
    """`German`, `F` and `34` become `de`, `female` and `thirties`."""

    def standard(word: str) -> str:
        try:
            clip = Clip.model_validate({"path": "", name: word})
        except ValueError:
            return word
        return clip.language or clip.gender or AGES[clip.age_class or 0]

    labels = {word: standard(word) for word in dict.fromkeys(entry.label for entry in entries)}
    try:
        check_labels(name, labels.values())
    except ValueError as error:
        raise EarmarkError(str(error)) from None
    return [replace(entry, label=labels[entry.label]) for entry in entries]
