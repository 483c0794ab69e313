"""Finds English words in Urdu or Hindi speech.

Told that the speech is Urdu, Whisper spells it all by its sound. Told that it is English, it translates. A word of the
translation that the Urdu text spells was said in English. Plain speech has such words too, as "phone" and "police", so
speech is mixed only if a Bayes factor says that it has more than the usual share of them.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from earmark.common.assets import MIXING_MODEL
from earmark.common.units import Floats
from earmark.errors import ModelError
from earmark.models.card import Card
from earmark.words.recogniser import EncodedSpeech
from earmark.words.spelling import UrduText, likelihood_ratio, with_slips
from earmark.words.text import words

HOST_LANGUAGES = ("ur", "hi")
TENSORS_FILE = "spelling.safetensors"

_SHORTEST = 4
"""Letters. Shorter words are seldom borrowed, and many sound like Urdu ones."""
_CERTAIN = 1e6
"""The likelihood ratio of a word that Whisper has left in Latin letters."""
_SHARES = np.linspace(0.01, 0.99, 50)
"""Of English words in mixed speech. All are equally likely."""


class Readings(NamedTuple):
    urdu: str
    english: tuple[str, ...]
    """The words of the translation that may have been said."""

    @classmethod
    def of(cls, urdu: str, english: str, dictionary: Container[bytes]) -> Self:
        """The `dictionary` has English words with a space before them. Others are only Urdu in Latin letters."""
        known = (word for word in _without_names(english) if f" {word}".encode() in dictionary)
        return cls(urdu, tuple(dict.fromkeys(word for word in known if len(word) >= _SHORTEST)))


class Opening(NamedTuple):
    """A recording's first speech, for Whisper-base and Whisper-small to read."""

    samples: Floats


class MixingCard(Card, frozen=True):
    kind: Literal["mixing"] = "mixing"
    slips: tuple[float, float]
    """The probabilities that Whisper-base and Whisper-small write a letter wrongly."""
    usual_shares: tuple[float, float]
    """Of the words of plain speech, those that seem English to Whisper-base alone, and to both."""


@dataclass(frozen=True)
class MixingModel:
    card: MixingCard
    odds: Floats
    """Of the spelling."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        card = MixingCard.read(folder)
        try:
            return cls(card, load_file(folder / TENSORS_FILE)["odds"].astype(np.float32))
        except (OSError, SafetensorError, KeyError) as error:
            raise ModelError(f"{folder / TENSORS_FILE}: {error}") from error

    def write(self, folder: Path) -> None:
        (folder / TENSORS_FILE).write_bytes(save({"odds": self.odds.astype(np.float16)}))
        self.card.write(folder)

    def is_mixed(self, readings: Sequence[Readings]) -> bool:
        """Whether an unknown share of English words explains them better. They are base's, and then any of small's."""
        ratios = word_ratios(readings, self.odds, self.card.slips)
        shares = self.card.usual_shares[len(readings) - 1], *_SHARES
        usual, *unknown = (log_likelihood(ratios, share) for share in shares)
        return bool(ratios.any() and np.logaddexp.reduce(unknown) - np.log(len(unknown)) > usual)


@cache
def shipped_model() -> MixingModel:
    return MixingModel.read(MIXING_MODEL)


def read_twice(speech: EncodedSpeech, dictionary: Container[bytes]) -> Readings:
    *_, (urdu, english) = speech.read_greedily({"ur": 0, "en": 0})
    return Readings.of(urdu.text, english.text, dictionary)


def word_ratios(readings: Sequence[Readings], odds: Floats, slips: Sequence[float]) -> Floats:
    """For each word that was said, the likelihood ratio of its being English. The last reader counts the words."""
    english, ratios = [*dict.fromkeys(word for one in readings for word in one.english)], []
    for one, slip in zip(readings, slips, strict=False):
        text, said, own = UrduText.of(one.urdu), words(one.urdu), with_slips(odds, slip)
        ratios.append([_CERTAIN if word in said else likelihood_ratio(own, word, text) for word in english])
    return np.r_[-np.sort(-np.mean(ratios, axis=0)), np.zeros(len(said))][: len(said)]


def log_likelihood(ratios: Floats, share: float) -> float:
    """Of words with those likelihood ratios, if that share of all words is English."""
    return float(np.log(share * ratios + 1 - share).sum())


def _without_names(text: str) -> Iterator[str]:
    """A name is the same in any language. It has a capital even where no sentence begins."""
    for sentence in re.split("[.?!]", text):
        for place, word in enumerate(re.findall(r"\w+", sentence)):
            if word.isascii() and word.isalpha() and (word.islower() or not place):
                yield word.lower()
