"""The dataset: the recordings, cleaned and split, and their segmentation. It is fixed before any model is fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from earmark.common.text import listed
from earmark.custom.card import BUILT_IN_LABELS, Segmentation, check_labels
from earmark.datasets.manifest import Clip
from earmark.errors import EarmarkError
from earmark.events import AGES, OTHER
from earmark_training.custom.discovery import Entry, Layout, Split, Unusable, announce, find_recordings, spelt_alike
from earmark_training.custom.duplicates import without_duplicates
from earmark_training.custom.examples import Numbers
from earmark_training.custom.recordings import Recording, analyse
from earmark_training.custom.segmentation import Overrides, choose_segmentation
from earmark_training.custom.splits import assign_splits, folds
from earmark_training.custom.workspace import Workspace

_BACKGROUND = (OTHER, "background", "_background_noise_")
_FOLDS, _SMALL = 4, 250
"""With fewer recordings to learn from, one validation part is mostly luck. With the test part, there are five."""


@dataclass(frozen=True)
class Selection:
    """Which of a user's recordings to use."""

    data: Path
    layout: Layout
    test: Path | None = None
    classes: Collection[str] = ()
    most: int | None = None
    """Of each class in each split."""
    is_closed: bool = False
    """Its model never answers `other`."""

    def entries(self, seed: int, name: str = "", *, needs_labels: bool = True) -> tuple[list[Entry], list[Unusable]]:
        entries, unusable = find_recordings(self.data, self.layout, needs_labels=needs_labels)
        if self.test:
            tested, also_unusable = find_recordings(self.test, self.layout)
            paths = {entry.path.resolve() for entry in tested}  # The test folder may lie inside the other.
            entries = [entry for entry in entries if entry.path.resolve() not in paths]
            entries += [replace(entry, split="test") for entry in tested]
            unusable += also_unusable
        entries = self._of_the_classes(spelt_alike(entries))
        if name in BUILT_IN_LABELS:
            entries = _with_built_in_labels(entries, name)
        elif name and not self.is_closed:
            entries = [replace(e, label=OTHER) if e.label.casefold() in _BACKGROUND else e for e in entries]
        return self._few_enough(entries, seed), unusable

    def _of_the_classes(self, entries: list[Entry]) -> list[Entry]:
        labels = {entry.label.casefold(): entry.label for entry in entries}
        if unknown := [word for word in self.classes if word.casefold() not in labels]:
            raise EarmarkError(f"--classes: nothing is labelled {listed(unknown)}, only {listed(labels.values(), 20)}")
        wanted = {labels[word.casefold()] for word in self.classes}
        return [entry for entry in entries if entry.label in wanted or not wanted]

    def _few_enough(self, entries: list[Entry], seed: int) -> list[Entry]:
        rows: dict[tuple[str, Split], list[int]] = {}
        for row in np.random.default_rng(seed).permutation(len(entries)).tolist():
            rows.setdefault((entries[row].label, entries[row].split), []).append(row)
        return [entries[row] for row in sorted(row for own in rows.values() for row in own[: self.most])]


@dataclass(frozen=True)
class Dataset:
    recordings: list[Recording]
    labels: list[str]
    segmentation: Segmentation
    unusable: list[Unusable]
    folds: list[Numbers]
    """The rows that are held out in turn, to choose and calibrate a model: one part, or all but the test part."""
    has_own_test: bool
    """The user has set the test part aside."""
    foreign: list[Recording]
    """Test recordings of `other`, where that is no class."""

    @property
    def can_be_nested(self) -> bool:
        """Each part can be the test in turn, with no source in another."""
        parts = [{self.recordings[row].source for row in rows} for rows in (self.rows("test"), *self.folds)]
        return len(parts) > 2 and not self.has_own_test and sum(map(len, parts)) == len(set().union(*parts))

    @property
    def development(self) -> Numbers:
        return self.rows("train", "validation")

    def can_be_held_out(self, rows: Numbers, of: Numbers) -> Numbers:
        """Those of the rows whose class is then still heard in the rest."""
        rest = (self.recordings[row] for row in np.setdiff1d(of, rows))
        taught = {recording.label for recording in rest if recording.activity(self.segmentation).any()}
        return np.array([row for row in rows if self.recordings[row].label in taught], int)

    def rows(self, *splits: Split) -> Numbers:
        return np.flatnonzero([recording.split in splits for recording in self.recordings])

    def truth(self, rows: Numbers) -> list[int]:
        return [self.labels.index(self.recordings[row].label) for row in rows]


def prepare(
    selection: Selection,
    name: str,
    overrides: Overrides,
    seed: int,
    workspace: Workspace,
    fold_count: int | None = None,
) -> Dataset:
    entries, unusable = selection.entries(seed, name)
    recordings, unreadable = analyse(entries, workspace)
    recordings, duplicates = without_duplicates(recordings)
    unusable = unreadable + duplicates + unusable  # Only the first few are announced.
    labels, foreign = sorted({entry.label for entry in entries}), []
    if not selection.is_closed and all(entry.split == "test" for entry in entries if entry.label == OTHER):
        foreign = [recording for recording in recordings if recording.label == OTHER]
        recordings = [recording for recording in recordings if recording.label != OTHER]
        labels = [label for label in labels if label != OTHER]
    if len(labels) < 2:
        announce(unusable)
        raise EarmarkError(
            f"{selection.data}: a model needs at least two classes, and there is only {(labels or [OTHER])[0]!r}"
        )
    if lost := set(labels) - {recording.label for recording in recordings}:
        example = next(bad for bad in unusable if any(e.path == bad.path and e.label in lost for e in entries))
        raise EarmarkError(f"no recording of {listed(lost)} is usable; {example.path}: {example.reason}")

    given = {recording.split for recording in recordings}
    recordings = assign_splits(recordings, seed)
    segmentation = choose_segmentation([recording for recording in recordings if recording.split != "test"], overrides)
    # A test recording with no active hop stays, and counts against it.
    inactive = [
        recording
        for recording in recordings
        if recording.split != "test" and not recording.activity(segmentation).any()
    ]
    unusable += [
        Unusable(recording.path, "has no speech" if segmentation.is_for_speech else "is too quiet")
        for recording in inactive
    ]
    recordings = [recording for recording in recordings if recording not in inactive]
    _check_active(recordings, labels, segmentation)
    dataset = Dataset(recordings, labels, segmentation, unusable, [], given != {"train"}, foreign)
    if fold_count is None:
        fold_count = _FOLDS if len(dataset.development) < _SMALL and not {"validation", "test"} <= given else 1
    return replace(dataset, folds=_folds(dataset, fold_count, seed) or [dataset.rows("validation")])


def _folds(dataset: Dataset, count: int, seed: int) -> list[Numbers]:
    rows = dataset.development
    parts = folds([dataset.recordings[row] for row in rows], count, seed)
    return [held for part in parts if len(held := dataset.can_be_held_out(rows[part], rows))]


def _check_active(recordings: Sequence[Recording], labels: Sequence[str], segmentation: Segmentation) -> None:
    active = [recording for recording in recordings if recording.activity(segmentation).any()]
    untrained = set(labels) - {recording.label for recording in active if recording.split == "train"}
    empty = {
        f"the {split} part" for split in ("validation", "test") if all(recording.split != split for recording in active)
    }
    if where := listed(untrained or empty):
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
