import random
import unicodedata

import pytest

from earmark.common.text import printable, without_controls

EXPLICIT_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
REAL = [
    "مُحَمَّد",
    "می\u200cخواهم",  # noqa: RUF001
    "क्\u200dष",
    "👩\u200d👩\u200d👧 ❤\ufe0f \U0001fae8",
    "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
    "10.42\u202fAM 会議\u3000a\xa0b",
]


@pytest.mark.parametrize("text", REAL)
def test_real_text_survives(text):
    assert printable(text) == without_controls(text) == text


def test_direction_characters_go_and_controls_show():
    assert printable("\u200fשלום\u200e \u202evaw.exe\x07\x9b\udce9\r\n") == "שלום vaw.exe?????"  # noqa: RUF001
    assert without_controls("a\tb\r\nc\rd\x00") == "a\tb\r\nc?d?"


@pytest.mark.parametrize("seed", range(10))
def test_nothing_that_steers_a_display_is_left(seed):
    shown = printable("".join(map(chr, random.Random(seed).choices([*range(0x100), *range(0x2000, 0x2070)], k=2000))))
    assert not {*map(unicodedata.category, shown)} & {"Cc", "Zl", "Zp"}
    assert not {*map(unicodedata.bidirectional, shown)} & EXPLICIT_DIRECTIONS
    assert printable(shown) == shown
