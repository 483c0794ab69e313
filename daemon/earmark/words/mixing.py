"""Finds English words in Urdu or Hindi speech.

Told that the speech is Urdu, Whisper spells it all by its sound. Told that it is English, it translates. A word that
sounds the same in both texts was said in English.
"""

import re
from collections.abc import Container

from earmark.words.text import edit_distance, words

HOST_LANGUAGES = ("ur", "hi")

_URDU = {"p": "بپف", "t": "تٹطدڈ", "s": "سصثزذضظش", "j": "جچژ", "k": "کقگخغ", "r": "رڑ", "l": "ل", "m": "م", "n": "نں"}
_SOUND_OF = {letter: sound for sound, letters in _URDU.items() for letter in letters}
_ENGLISH = {
    "ti(?=on|al)": "s",
    "t?ch|dg|g(?=[ei])|t(?=ure)": "j",
    "c(?=[eiy])|z": "s",
    "x": "ks",
    "gh": "",
    "[cqg]": "k",
    "[bf]": "p",
    "d": "t",
}
"""As in Soundex, only classes of consonants are kept: Urdu leaves most vowels out."""
_SHORTEST, _SHORTEST_INEXACT, _SLIP_COST = 3, 5, 2
_ENOUGH = 3
"""Two short words, or one of four consonants. One short word is often there by chance."""
_PIECES = 3
"""Whisper may write a foreign word as so many."""


def has_english_words(urdu: str, english: str, dictionary: Container[bytes]) -> bool:
    """The `dictionary` has English words with a space before them. Others are only Urdu in Latin letters."""
    sounds = [*filter(None, map(_consonants, words(urdu)))]
    places = {"".join(sounds[at : at + _PIECES]) for at in range(len(sounds))}
    found: dict[str, int] = {}
    for word in words(english):
        if word.isascii() and f" {word}".encode() in dictionary and len(own := _consonants(word)) >= _SHORTEST:
            stem = own[:_SHORTEST]
            found[stem] = max([found.get(stem, 0), *(_evidence(own, place) for place in places)])
    return sum(found.values()) >= _ENOUGH


def _evidence(word: str, place: str) -> int:
    """The consonants that agree, less the first, which always does somewhere."""
    if place.startswith(word):
        return len(word) - 1
    nearest = min(edit_distance(word, place[: len(word) + more]) for more in (-1, 0, 1))
    return len(word) - 1 - _SLIP_COST if nearest == 1 and len(word) >= _SHORTEST_INEXACT else 0


def _consonants(word: str) -> str:
    for spelling, sound in _ENGLISH.items():
        word = re.sub(spelling, sound, word)
    sounds = "".join(_SOUND_OF.get(letter, letter if letter in _URDU else "") for letter in word)
    return re.sub(r"(.)\1", r"\1", sounds)
