"""A table of labelled recordings, for training and for measuring."""

import csv
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator

from earmark.errors import EarmarkError, explain
from earmark.events import AGES
from earmark.language import codes

_DECADES = {word: 10 * n + 5 for n, word in enumerate([*AGES[1:-1], "sixties", "seventies", "eighties"], 1)}
_AGE_WORDS = _DECADES | {"child": 8, "teens": 16, "fourties": 45, "sixties+": 65, "nineties": 95}
_OLDEST = 120
"""More is a year of birth, or a code for an unknown age."""
_SEPARATORS = ",;\t|"
_LANGUAGE_NAMES = {name.lower() for name in codes.NAMES.values()}
_GENDER_LETTERS = {"f": "female", "m": "male"}
_UNKNOWN_CELLS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL"}
"""As R, spreadsheets and databases write them. Not `nan`, which is a language."""

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Clip(BaseModel, frozen=True):
    """One row. Whatever is not known is empty or None."""

    path: Path
    set: str = ""
    split: str = ""
    language: str = ""
    speaker: str = ""
    gender: Literal["female", "male"] | None = None
    age: Annotated[_Amount, Field(le=_OLDEST)] | None = None
    label: str = ""
    """Names a sound that is not speech, unless the row also has a language."""
    seconds: _Amount | None = None
    onset: _Amount = 0

    @field_validator("split", mode="before")
    @classmethod
    def _any_case(cls, word: str) -> str:
        return word.lower()

    @field_validator("language", mode="before")
    @classmethod
    def _as_code(cls, word: str) -> str:
        return _language_code(word)

    @field_validator("gender", mode="before")
    @classmethod
    def _word_or_letter(cls, word: str | None) -> str | None:
        return word and _GENDER_LETTERS.get(word.lower(), word.lower())

    @field_validator("age", "seconds", "onset", mode="before")
    @classmethod
    def _as_number(cls, cell: object, info: ValidationInfo) -> object:
        if not isinstance(cell, str):
            return cell
        if info.field_name == "age" and cell.lower() in _AGE_WORDS:
            return _AGE_WORDS[cell.lower()]
        if info.context == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(f"the comma in {cell!r} could mark decimals or thousands; use a point, or leave it out")
        return cell.replace(",", ".")

    @property
    def is_speech(self) -> bool:
        return bool(self.language) or not self.label

    @property
    def age_class(self) -> int | None:
        """An index into `AGES`."""
        if self.age is None:
            return None
        return 0 if self.age < 13 else min(int(self.age // 10), len(AGES) - 1)


@cache
def _language_code(word: str) -> str:
    """`Spanish` and `es-MX` are `es`. A language that Earmark does not know keeps its label."""
    parts = re.split(r"\s*[-_+]\s*", word.lower())
    try:
        if "+" in word or (len(parts) > 1 and set(parts) <= _LANGUAGE_NAMES):  # Mixed speech, and not a locale.
            return "+".join(codes.parse(parts))
        (code,) = codes.parse(word)
    except ValueError:
        return word.lower()
    return code


def read_manifest(path: Path) -> list[Clip]:
    """Rows of a CSV or TSV file with a `path` column. Paths are relative to the file."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except OSError as error:
        raise EarmarkError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise EarmarkError(f"{path}: save it as UTF-8 ({error})") from error
    header_line, names, separator = _header(lines, path)
    rows = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    try:
        return [_clip(names, row, separator, path.parent) for row in rows if "".join(row).strip()]
    except (ValueError, csv.Error) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise EarmarkError(f"{path}, line {header_line + rows.line_num}: {cause}") from error


def _header(lines: list[str], path: Path) -> tuple[int, list[str], str]:
    """The first line with a `path` column: its number, its names and its separator."""
    for number, line in enumerate(lines, 1):
        try:
            splits = {s: next(csv.reader([line], delimiter=s, skipinitialspace=True)) for s in _SEPARATORS}
        except csv.Error as error:
            raise EarmarkError(f"{path}, line {number}: {error}") from error
        separator, cells = max(splits.items(), key=lambda split: len(split[1]))
        if "path" in (names := [cell.strip().lower() for cell in cells]):
            if repeated := [name for name in Clip.model_fields if names.count(name) > 1]:
                raise EarmarkError(f"{path}, line {number}: several columns are named `{repeated[0]}`")
            return number, names, separator
    raise EarmarkError(f"{path}: no line names a `path` column")


def _clip(names: list[str], row: list[str], separator: str, folder: Path) -> Clip:
    if "".join(row[len(names) :]).strip():
        raise ValueError(f"more cells than the header has; put quotes around a cell that holds {separator!r}")
    if any("\n" in cell.strip() for name, cell in zip(names, row, strict=False) if name in Clip.model_fields):
        raise ValueError("a cell runs over several lines; is a quote left open?")
    cells = {name: cell.strip() for name, cell in zip(names, row, strict=False) if cell.strip() not in _UNKNOWN_CELLS}
    clip = Clip.model_validate(cells, context=separator)
    return clip.model_copy(update={"path": folder / cells["path"].replace("\\", "/")})
