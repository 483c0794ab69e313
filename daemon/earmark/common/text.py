"""Users' text, made fit to show or to compare."""

import re
import unicodedata
from collections.abc import Iterable

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|\r(?!\n)")
_DIRECTIONS = re.compile(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u206f]")
"""They reorder the text around them. Other invisible characters stay: Persian, Hindi and emoji need their joiners."""
_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u065f\u0670]")
_SAME_LETTERS = str.maketrans("يىكهةۃ", "ییکہہہ", "'’‘ʻʼ")  # noqa: RUF001
"""Arabic and Urdu write these differently, and Whisper mixes them. Apostrophes do not count."""


def without_controls(text: str) -> str:
    """Control characters become `?`, except tabs and line breaks. Direction characters are left out."""
    return _CONTROLS.sub("?", _DIRECTIONS.sub("", text))


def printable(text: str) -> str:
    """The same on one line, for a name that comes from a file or a caller."""
    return text if text.isprintable() else re.sub(r"[\t\r\n]", "?", without_controls(text))


def folded(text: str) -> str:
    """The same in any case or width, and with or without accents."""
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return plain.casefold().translate(_SAME_LETTERS)


def listed(names: Iterable[str], most: int = 6) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")
