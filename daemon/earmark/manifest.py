"""A table of labelled recordings, for training and for measuring."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError, field_validator

from earmark.errors import EarmarkError, explain
from earmark.events import AGES

_DECADES = {word: 10 * n + 5 for n, word in enumerate([*AGES[1:-1], "sixties", "seventies", "eighties"], 1)}
_AGE_WORDS = _DECADES | {"child": 8, "teens": 16, "fourties": 45, "sixties+": 65, "nineties": 95}
_SEPARATORS = ",;\t|"


class Clip(BaseModel, frozen=True):
    """One row. Whatever is not known is empty or None."""

    path: Path
    set: str = ""
    split: str = ""
    language: str = ""
    speaker: str = ""
    gender: Literal["female", "male"] | None = None
    age: float | None = None
    label: str = ""
    """Names a sound that is not speech, unless the row also has a language."""
    seconds: float | None = None
    onset: float = 0

    @field_validator("split", "language", "gender", mode="before")
    @classmethod
    def _any_case(cls, word: str) -> str:
        return word.lower()

    @field_validator("age", "seconds", "onset", mode="before")
    @classmethod
    def _as_number(cls, text: str) -> str | int:
        return _AGE_WORDS.get(text.lower(), text.replace(",", "."))

    @property
    def is_speech(self) -> bool:
        return bool(self.language) or not self.label

    @property
    def age_class(self) -> int | None:
        """An index into `AGES`."""
        if self.age is None:
            return None
        return 0 if self.age < 13 else min(int(self.age // 10), len(AGES) - 1)


def read_manifest(path: Path) -> list[Clip]:
    """Rows of a CSV or TSV file with a `path` column. Paths are relative to the file."""
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except (OSError, UnicodeError) as error:
        raise EarmarkError(f"{path}: cannot be read as UTF-8 text: {error}") from error
    clips = []
    for number, cells in _rows(lines, path):
        try:
            clip = Clip.model_validate(cells)
        except ValidationError as error:
            raise EarmarkError(f"{path}, line {number}: {explain(error)}") from error
        clips.append(clip.model_copy(update={"path": path.parent / clip.path}))
    return clips


def _rows(lines: list[str], path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The filled cells of each filled row. The header is the first line with a `path` column."""
    for skipped, line in enumerate(lines):
        splits = [([n.strip().lower() for n in next(csv.reader([line], delimiter=s))], s) for s in _SEPARATORS]
        header, separator = max(splits, key=lambda split: len(split[0]))
        if "path" in header:
            reader = csv.reader(lines[skipped + 1 :], delimiter=separator, skipinitialspace=True)
            for row in reader:
                if cells := {name: cell.strip() for name, cell in zip(header, row, strict=False) if cell.strip()}:
                    yield skipped + 1 + reader.line_num, cells
            return
    raise EarmarkError(f"{path}: no line names a `path` column")
