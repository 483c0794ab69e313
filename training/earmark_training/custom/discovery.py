"""Finds a user's recordings and their labels: in folders, in a table, or in the files' names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from earmark.audio.folders import recordings_in
from earmark.datasets.table import Table, keyword
from earmark.errors import EarmarkError
from earmark_training.custom.workspace import echo

Split: TypeAlias = Literal["train", "validation", "test"]
Fields: TypeAlias = dict[str, str]

_MOST_ANNOUNCED = 10
_GROUP_FIELDS = ("group", "speaker", "client_id")
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "example"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "eval"), "test"),
}


@dataclass(frozen=True)
class Entry:
    """Whatever is not known is empty."""

    path: Path
    label: str = ""
    group: str = ""
    """Whose voice it is, or which recording it was cut from."""
    split: Split = "train"


class Unusable(NamedTuple):
    path: Path
    reason: str


@dataclass(frozen=True)
class Layout:
    """Where the labels are. A field is a table's column, or a `{name}` in the pattern."""

    pattern: str | None = None
    label: str = "label"
    group: str | None = None

    def fields(self, offered: Sequence[str], source: str, *, needs_labels: bool) -> tuple[str, str]:
        """The label's and the group's. The label cannot be the group: a held-out speaker would be an unknown class."""
        label, group = self.label.strip().lower(), (self.group or "").strip().lower()
        for option, name in (("--label", label), ("--group", group)):
            if name and name not in offered and (needs_labels or name != "label"):
                choice = ", ".join(field for field in offered if field and field != "path") or "nothing else"
                raise EarmarkError(f"{source} has no `{name}` for {option}; it has {choice}")
        group = group or next((name for name in _GROUP_FIELDS if name in offered and name != label), "")
        return label, "" if group == label else group


def find_recordings(data: Path, layout: Layout, *, needs_labels: bool = True) -> tuple[list[Entry], list[Unusable]]:
    if not data.exists():
        raise EarmarkError(f"{data}: no such file or folder")
    unusable: list[Unusable] = []
    skipped: list[Unusable] = []
    if data.is_dir():
        entries = _from_folder(data, layout, needs_labels, unusable, skipped)
    elif layout.pattern:
        raise EarmarkError(f"--pattern reads the names of a folder's files, and {data} is not a folder")
    else:
        entries = _from_table(data, layout, needs_labels)
    if needs_labels:
        unusable += [Unusable(entry.path, "has no label") for entry in entries if not entry.label]
        entries = [entry for entry in entries if entry.label]
    if not entries and unusable:
        advice = "; give each class a folder, or use --pattern" if data.is_dir() and not layout.pattern else ""
        raise EarmarkError(f"{data}: no recording has a label{advice}. {unusable[0].path.name} {unusable[0].reason}")
    if not entries:
        example = f". {skipped[0].path.name} {skipped[0].reason}" if skipped else ""
        raise EarmarkError(f"{data}: holds no recordings{example}")
    return entries, unusable + skipped


def announce(unusable: Sequence[Unusable]) -> None:
    for path, reason in unusable[:_MOST_ANNOUNCED]:
        echo(f"Left out {path}: {reason}")
    if len(unusable) > _MOST_ANNOUNCED:
        echo(f"Left out {len(unusable) - _MOST_ANNOUNCED} more, which the report lists.")


def spelt_alike(entries: Sequence[Entry]) -> list[Entry]:
    """`Dog`, `dog` and `dog.` are one class, and take the commoner spelling. The same goes for groups."""
    label, group = _speller(e.label for e in entries), _speller(e.group for e in entries)
    return [replace(entry, label=label(entry.label), group=group(entry.group)) for entry in entries]


def _speller(words: Iterable[str]) -> Callable[[str], str]:
    def tidy(word: str) -> str:
        return " ".join(unicodedata.normalize("NFC", word.encode(errors="replace").decode()).split())

    counts = Counter(map(tidy, words))
    ranked = sorted(counts, key=lambda word: (-counts[word], keyword(word) != word.casefold()))
    commonest = {keyword(word): word for word in reversed(ranked)}
    return lambda word: commonest[keyword(tidy(word))]


def _from_table(path: Path, layout: Layout, needs_labels: bool) -> list[Entry]:
    table = Table(path)
    label, group = layout.fields(table.names, str(path), needs_labels=needs_labels)
    return table.rows({"path", "split", label, group} - {""}, lambda row: _entry(table.file(row), row, label, group))


def _from_folder(
    folder: Path, layout: Layout, needs_labels: bool, unusable: list[Unusable], skipped: list[Unusable]
) -> list[Entry]:
    def skip(path: Path, reason: str) -> None:
        skipped.append(Unusable(path, reason))

    paths = list(recordings_in(folder, lambda error: skip(Path(error.filename), str(error.strerror)), skip))
    names = [path.relative_to(folder).with_suffix("").parts for path in paths]
    read: Callable[[Sequence[str]], Fields]
    if layout.pattern:
        read = pattern = _Pattern(layout.pattern)
        label, group = layout.fields(pattern.fields, f"the pattern {layout.pattern}", needs_labels=needs_labels)
    else:
        read = _by_folders
        label, group = layout.fields(("label", "speaker"), "a folder without --pattern", needs_labels=needs_labels)
    is_split = all(parts[0].lower() in _SPLITS for parts in names if parts[1:])
    entries = []
    for path, parts in zip(paths, names, strict=True):
        try:
            fields = {"split": parts[0]} | read(parts[1:]) if is_split and parts[1:] else read(parts)
            entries.append(_entry(path, fields, label, group))
        except ValueError as error:
            unusable.append(Unusable(path, str(error)))
    return entries


def _entry(path: Path, fields: Fields, label: str, group: str) -> Entry:
    if (split := keyword(fields.get("split", "train"))) not in _SPLITS:
        raise ValueError(f"a split is train, validation or test, not {fields['split']!r}")
    return Entry(path, fields.get(label, ""), fields.get(group, ""), _SPLITS[split])


def _by_folders(parts: Sequence[str]) -> Fields:
    return dict(zip(("label", "speaker"), parts[:-1], strict=False))


class _Pattern:
    """Such as `{label}_{speaker}_{recording}.wav`. It fits the end of a path, whatever the suffix."""

    def __init__(self, text: str) -> None:
        self._text = text
        stem = re.sub(r"\.(\w+|\*)$", "", text.replace("\\", "/"))
        pieces = re.split(r"\{\s*(\w+)\s*\}", stem)
        self.fields = [name.lower() for name in pieces[1::2]]
        if len(set(self.fields)) < len(self.fields) or re.search("[{}]", "".join(pieces[::2])):
            raise EarmarkError(
                f"the pattern {text} must name each field once, in braces, as in {{label}}_{{recording}}.wav"
            )
        self._depth = stem.count("/") + 1
        literals = [re.escape(piece).replace(r"\*", "[^/]*") for piece in pieces[::2]]
        self._readings = [re.compile(field.join(literals), re.IGNORECASE) for field in ("([^/]+?)", "([^/]+)")]

    def __call__(self, parts: Sequence[str]) -> Fields:
        shortest, longest = (reading.fullmatch("/".join(parts[-self._depth :])) for reading in self._readings)
        if not shortest or not longest:
            raise ValueError(f"does not fit {self._text}")
        if shortest.groups() != longest.groups():
            raise ValueError(f"fits {self._text} in two ways, as {shortest.groups()} and as {longest.groups()}")
        return dict(zip(self.fields, shortest.groups(), strict=True))
