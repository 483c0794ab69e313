"""Fits the spelling of English words in Urdu letters by expectation-maximisation."""

from collections.abc import Iterator, Sequence

import numpy as np
from babel import Locale

from earmark.common.units import Floats
from earmark.words.spelling import GAP_AFTER, GAP_BEFORE, LETTERS, SHAPE, UrduText, forward, states
from earmark.words.text import words

_ROUNDS = 8
_SMOOTHING = 3
"""How many observations a letter's usual spelling is worth, for each of its states."""
_PRESENT = 0.3
"""The prior that a pair's text spells its word. Many names and most words are translated."""


def names() -> Iterator[tuple[str, str]]:
    """CLDR's countries, cities, languages and scripts of one word, in English and in Urdu."""
    english, urdu = Locale("en"), Locale("ur")
    tables = (english.territories, urdu.territories), (english.languages, urdu.languages)
    pairs = [(own[key], other[key]) for own, other in tables for key in sorted(own) if key in other]
    pairs += [(zone.split("/")[-1], own["city"]) for zone, own in sorted(urdu.time_zones.items()) if "city" in own]
    for name, spelt in pairs:
        if (word := " ".join(words(name))).isascii() and word.isalpha():
            yield word, spelt


def fit_spelling(pairs: Sequence[tuple[str, str]], ordinary: Sequence[str]) -> Floats:
    """From English words, each with a text that may spell it. `ordinary` texts give the letters' frequencies."""
    letters = np.concatenate([UrduText.of(text).letters for text in ordinary])
    chance = np.bincount(letters, minlength=len(LETTERS)) + 0.005 * len(letters)
    chance = np.r_[chance / chance.sum(), 1]
    probabilities = np.broadcast_to(chance / 2, SHAPE).copy()
    probabilities[:, [GAP_BEFORE, GAP_AFTER]] = chance * np.r_[[0.05] * len(LETTERS), 0.95]
    start, parsed = probabilities, [(states(word), UrduText.of(text)) for word, text in pairs]
    for number in range(_ROUNDS):
        counts, odds = np.zeros(SHAPE), probabilities / chance
        for own, text in parsed:
            expected, ratio = _expected(odds[own], text)
            # The first odds cannot yet tell a spelling from a translation.
            np.add.at(counts, own, expected / (ratio + (1 / _PRESENT - 1) * bool(number) + 1e-300))
        probabilities = _smoothed(counts, start)
    return (probabilities / chance).astype(np.float32)


def _expected(rows: Floats, text: UrduText) -> tuple[Floats, float]:
    """How often each state writes each letter, times the likelihood ratio, and that ratio."""
    before = forward(rows, text)
    after = forward(rows[::-1], UrduText(text.letters[::-1], text.edges[::-1]))[::-1, ::-1] * text.edges.sum()
    written = (before[:-1, :-1] * after[1:, 1:]) @ np.eye(len(LETTERS))[text.letters]
    return np.c_[written, np.vecdot(before[:-1], after[1:])] * rows, before[-1] @ text.edges


def _smoothed(counts: Floats, start: Floats) -> Floats:
    """Each state backs off to its letter's other states, and each gap to the other gaps."""
    shared = np.empty(SHAPE)
    shared[:, :GAP_BEFORE] = counts[:, :GAP_BEFORE].sum(axis=1, keepdims=True)
    shared[:, GAP_BEFORE:] = counts[:, GAP_BEFORE:].sum(axis=0)
    probabilities = start
    for own in (shared, counts):
        probabilities = (own + _SMOOTHING * probabilities) / (own.sum(axis=2, keepdims=True) + _SMOOTHING)
    return probabilities
