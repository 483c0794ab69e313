"""A table of labelled recordings, for training and for measuring."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from earmark.datasets.table import Table, keyword
from earmark.events import AGES
from earmark.language import codes

_DECADES = {word: 10 * n + 5 for n, word in enumerate([*AGES[1:-1], "sixties", "seventies", "eighties"], 1)}
_AGE_WORDS = _DECADES | {"child": 8, "teens": 16, "fourties": 45, "sixties+": 65, "nineties": 95}
_OLDEST = 120
"""More is a year of birth, or a code for an unknown age."""
_LANGUAGE_NAMES = {name.lower() for name in codes.NAMES.values()}
_GENDER_WORDS = {"f": "female", "m": "male", "female_feminine": "female", "male_masculine": "male"}
_GROUPED_NUMBER = re.compile(r"\d{1,3}((?P<mark>[,.])\d{3}(?!(?P=mark))[,.]\d+|((?P<gap>[ '\u2019])\d{3})+([,.]\d+)?)")
"""With a mark between thousands that cannot be the decimal one: 1,234.5, 1.234,5 or 1 234."""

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
    text: str = ""
    """What is said."""
    request: str = ""
    """The language that is asked for."""
    seconds: _Amount | None = None
    onset: _Amount = 0

    @field_validator("split", mode="before")
    @classmethod
    def _any_case(cls, word: str) -> str:
        return keyword(word)

    @field_validator("language", "request", mode="before")
    @classmethod
    def _as_code(cls, word: str) -> str:
        return _language_code(keyword(word))

    @field_validator("gender", mode="before")
    @classmethod
    def _word_or_letter(cls, word: str | None) -> str | None:
        return word and _GENDER_WORDS.get(keyword(word), keyword(word))

    @field_validator("age", "seconds", "onset", mode="before")
    @classmethod
    def _as_number(cls, cell: object, info: ValidationInfo) -> object:
        if not isinstance(cell, str):
            return cell
        cell = keyword(cell)
        if info.field_name == "age" and cell in _AGE_WORDS:
            return _AGE_WORDS[cell]
        if grouped := _GROUPED_NUMBER.fullmatch(cell):
            cell = cell.replace(grouped["mark"] or grouped["gap"], "")
        elif info.context == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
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
    parts = re.split(r"\s*[-_+]\s*", word)
    try:
        if "+" in word or (len(parts) > 1 and set(parts) <= _LANGUAGE_NAMES):  # Mixed speech, and not a locale.
            return "+".join(codes.parse(parts))
        (code,) = codes.parse(word)
    except ValueError:
        return word
    return code


def read_manifest(path: Path) -> list[Clip]:
    """Rows of a CSV or TSV file with a `path` column. Paths are relative to the file."""
    table = Table(path)

    def clip(cells: dict[str, str]) -> Clip:
        return Clip.model_validate(cells, context=table.separator).model_copy(update={"path": table.file(cells)})

    return table.rows(Clip.model_fields, clip)
