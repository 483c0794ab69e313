"""Writes dictated digits as numerals. Whisper spells them out about as often as not."""

import re
from collections.abc import Sequence
from itertools import groupby

from earmark.words.text import words

_DIGITS = {
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
    "en": "zero one two three four five six seven eight nine",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
    "it": "zero uno due tre quattro cinque sei sette otto nove",
    "pt": "zero um dois três quatro cinco seis sete oito nove",
    "ru": "ноль один два три четыре пять шесть семь восемь девять",
}
_FEWEST = 3
"""In a row. "One or two" is no number."""


def with_numerals(texts: Sequence[str], language: str) -> list[str]:
    """Each is a word, and keeps its space and its punctuation."""
    numerals = {name: str(digit) for digit, name in enumerate(words(_DIGITS.get(language, "")))}

    def numeral(text: str) -> str:
        word = "".join(words(text))
        return word if word.isdigit() else numerals.get(word, "")

    written: list[str] = []
    for _, group in groupby(texts, lambda text: bool(numeral(text))):
        is_number = len("".join(map(numeral, run := [*group]))) >= _FEWEST
        written += (re.sub(r"[^\W\d]+", numeral(text), text) if is_number else text for text in run)
    return written
