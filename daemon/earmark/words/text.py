"""Text as a sequence of words that can be compared, in any script."""

import re
import unicodedata
from collections.abc import Sequence

from earmark.common.text import folded

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces."""
_KOREAN = "\uac00-\ud7af"
"""It joins its particles on."""


def words(text: str) -> list[str]:
    """Without case, accents or punctuation. Where a script has no spaces, each character is a word."""
    kept = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in folded(text))
    return re.sub(f"[{UNSPACED}{_KOREAN}]", r" \g<0> ", "".join(kept)).split()


def edit_distance(one: Sequence[str], other: Sequence[str]) -> int:
    """Levenshtein's."""
    row = [*range(len(other) + 1)]
    for item in one:
        above, row = row, [row[0] + 1]
        for index, theirs in enumerate(other):
            row.append(min(above[index] + (item != theirs), above[index + 1] + 1, row[-1] + 1))
    return row[-1]
