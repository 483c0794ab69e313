"""Keeps a language's text in its own script, by ruling out tokens while it is decoded.

Latin letters are allowed in every language, since names and borrowed words keep them.
"""

import codecs
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from earmark.common.units import Floats
from earmark.words.vocabulary import Tokens

_LANGUAGES = {
    "ARABIC": "ar fa ps sd ur",
    "ARMENIAN": "hy",
    "BENGALI": "as bn",
    "CJK": "ja yue zh",
    "CYRILLIC": "ba be bg kk mk mn ru sr tg tt uk uz",
    "DEVANAGARI": "hi mr ne sa",
    "ETHIOPIC": "am",
    "GEORGIAN": "ka",
    "GREEK": "el",
    "GUJARATI": "gu",
    "GURMUKHI": "pa",
    "HANGUL": "ko",
    "HEBREW": "he yi",
    "HIRAGANA": "ja",
    "KANNADA": "kn",
    "KATAKANA": "ja",
    "KHMER": "km",
    "LAO": "lo",
    "MALAYALAM": "ml",
    "MYANMAR": "my",
    "SINHALA": "si",
    "TAMIL": "ta",
    "TELUGU": "te",
    "THAI": "th",
    "TIBETAN": "bo",
}
"""By the word with which Unicode's names of a script's letters begin."""
_SHARED = ""
_LAST_CHARACTER = 0x2FFFF
_LONGEST_UNFINISHED = 3


def scripts_of(language: str) -> frozenset[str]:
    return frozenset(script for script, languages in _LANGUAGES.items() if language in languages.split())


class Alphabet:
    """A token may end in the middle of a character, so what may follow depends on the bytes before."""

    def __init__(self, spellings: Sequence[bytes], scripts: frozenset[str]) -> None:
        self._spellings, self._scripts = spellings, scripts | {_SHARED}
        self._beginnings = {b""}.union(*(_beginnings()[script] for script in self._scripts))
        self._continuations = [token for token, spelling in enumerate(spellings) if b"\x80" <= spelling < b"\xc0"]
        self._penalties = lru_cache(64)(self._after)

    def penalties(self, tokens: Tokens) -> Floats:
        """0 or −∞ for each token that could follow those, and last for the end of the text."""
        tail = b"".join(self._spellings[token] for token in tokens[-_LONGEST_UNFINISHED:])
        return self._penalties(tail[codecs.utf_8_decode(tail, "ignore", False)[1] :])

    def _after(self, unfinished: bytes) -> Floats:
        tokens = self._continuations if unfinished else range(len(self._spellings))
        penalties = np.full(len(self._spellings) + 1, -np.inf, np.float32)
        penalties[
            [token for token in tokens if self._spellings[token] and self._allows(unfinished + self._spellings[token])]
        ] = 0
        penalties[-1] = -np.inf if unfinished else 0
        return penalties

    def _allows(self, spelling: bytes) -> bool:
        try:
            text, length = codecs.utf_8_decode(spelling, "strict", False)
        except UnicodeDecodeError:
            return False
        return spelling[length:] in self._beginnings and self._scripts.issuperset(map(_script, text))


def _script(character: str) -> str:
    """Digits and punctuation are shared, as Bengali shares the full stop of Devanagari."""
    if character.isascii() or unicodedata.category(character)[0] not in "LM":
        return _SHARED
    word = re.split("[ -]", unicodedata.name(character, ""))[0]
    return word if word in _LANGUAGES else _SHARED


@cache
def _beginnings() -> dict[str, set[bytes]]:
    """The first bytes of each script's characters."""
    found = defaultdict[str, set[bytes]](set)
    for character in filter(str.isprintable, map(chr, range(0x80, _LAST_CHARACTER))):
        spelling = character.encode()
        found[_script(character)].update(spelling[:length] for length in range(1, len(spelling)))
    return found
