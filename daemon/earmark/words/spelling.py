"""How likely it is that some Urdu letters spell an English word: a pair hidden Markov model (Ristad and Yianilos 1998).

A word is a row of states, one for each letter and each gap around the letters. A state writes one letter or none.
"""

from string import ascii_lowercase
from typing import NamedTuple, Self

import numpy as np

from earmark.common.units import Floats
from earmark.words.text import words

LETTERS = "ابپتٹثجچحخدڈذرڑزژسشصضطظعغفقکگلمنںوہھءئؤیے"
LAST, GAP_BEFORE, GAP_AFTER = range(26, 29)
"""A letter's state depends on the next letter, which is numbered from 0, or else on one of these."""
SHAPE = 26, 29, len(LETTERS) + 1
"""Of the odds: by English letter, state, and letter written. The last column writes none."""


class UrduText(NamedTuple):
    letters: np.ndarray
    edges: Floats
    """For each place around the letters, 1 if a word begins or ends there, and else 0."""

    @classmethod
    def of(cls, text: str) -> Self:
        spelt = [[LETTERS.index(letter) for letter in word if letter in LETTERS] for word in words(text)]
        letters = np.array([letter for word in spelt for letter in word], int)
        edges = np.zeros(len(letters) + 1)
        edges[np.cumsum([0, *map(len, spelt)])] = 1
        return cls(letters, edges)


def states(word: str) -> tuple[list[int], list[int]]:
    """Of lower-case ASCII letters, as indices of the odds."""
    letters = [*map(ascii_lowercase.index, word)]
    kinds = [kind for following in (*letters[1:], LAST) for kind in (following, GAP_AFTER)]
    return [letters[0], *np.repeat(letters, 2).tolist()], [GAP_BEFORE, *kinds]


def with_slips(odds: Floats, slip: float) -> Floats:
    """With that probability, a state writes any letter or none, whatever it stands for."""
    return (1 - slip) * odds + slip / 2


def forward(rows: Floats, text: UrduText) -> Floats:
    """From the states' odds to those of having come to each place, before each state and after the last."""
    reached = [text.edges / text.edges.sum()]
    for row in rows:
        reached.append(reached[-1] * row[-1] + np.r_[0, reached[-1][:-1] * row[text.letters]])
    return np.array(reached)


def likelihood_ratio(odds: Floats, word: str, text: UrduText) -> float:
    """That the text spells the word somewhere, against its letters being there by chance."""
    return float(forward(odds[states(word)], text)[-1] @ text.edges)
