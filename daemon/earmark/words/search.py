"""Beam search over Whisper's tokens, with shallow fusion of the phrases that are expected (Zhao et al. 2019)."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from earmark.common.units import Floats

Tokens: TypeAlias = tuple[int, ...]
Step: TypeAlias = Callable[[Sequence[int], Sequence[int]], Floats]
"""From each row's parent and latest token to the log-probabilities of its next. The last column ends the text."""

_MARGIN = 6.0
"""A hypothesis that is this far behind does not recover. So clear speech needs few rows."""
_LEAST_COPIES, _LOOP_TOKENS = 3, 16
"""People repeat a digit or a word, but not this often and for this long."""


class Hypothesis(NamedTuple):
    origin: int
    """The row that it began as."""
    score: float
    tokens: Tokens = ()
    matched: bytes = b""
    """The beginning of an expected phrase that it ends with."""


class Bias:
    """Each expected phrase earns a bonus, which is paid byte by byte and taken back if the phrase breaks off."""

    def __init__(self, bonuses: Mapping[str, float] = {}, tokens: Mapping[bytes, int] = {}) -> None:
        self._paid: dict[bytes, float] = {b"": 0}
        self._following: dict[bytes, dict[int, bytes]] = {b"": {}}
        spellings = {
            f" {one}".encode(): bonus for text, bonus in bonuses.items() for one in (text, text[0].upper() + text[1:])
        }
        for phrase, bonus in spellings.items():
            for start, end in combinations(range(len(phrase) + 1), 2):
                self._paid[phrase[:end]] = max(self._paid.get(phrase[:end], 0), bonus * end / len(phrase))
                if (token := tokens.get(phrase[start:end])) is not None:
                    self._following.setdefault(phrase[:start], {})[token] = phrase[:end]
        self._whole = spellings.keys()

    def add_to(self, scores: Floats, matched: bytes) -> None:
        following = self._following[b""] | self._following[matched]
        scores -= self._paid[matched]
        scores[[*following]] += [self._paid[longer] for longer in following.values()]

    def after(self, matched: bytes, token: int) -> bytes:
        longer = self._following[matched].get(token) or self._following[b""].get(token, b"")
        return b"" if longer in self._whole else longer


def search(step: Step, first: Floats, priors: Sequence[float], width: int, most: int, bias: Bias) -> list[Hypothesis]:
    """The texts that were found, the likeliest first. `first` is what the step gave for the rows' prompts."""
    rows, scores, end = [Hypothesis(*start) for start in enumerate(priors)], first, first.shape[1] - 1
    finished: list[Hypothesis] = []
    scores[:, end] = -np.inf
    while True:
        for row, own in zip(rows, scores, strict=True):
            own += row.score
            bias.add_to(own, row.matched)
        parents, tokens = np.nonzero(scores >= scores.max() - _MARGIN)
        best = np.argsort(-scores[parents, tokens], kind="stable")[:width]
        going: list[tuple[int, Hypothesis]] = []
        for parent, token in zip(parents[best].tolist(), tokens[best].tolist(), strict=True):
            row = rows[parent]._replace(score=float(scores[parent, token]))
            longer = row._replace(tokens=(*row.tokens, token), matched=bias.after(row.matched, token))
            if token == end:
                finished.append(row)
            elif surplus := _looped(longer.tokens) or len(longer.tokens) > most:
                finished.append(longer._replace(tokens=longer.tokens[:-surplus], score=longer.score - _MARGIN))
            else:
                going.append((parent, longer))
        behind = max((one.score for one in finished), default=-np.inf) - _MARGIN
        if len(finished) >= width or not (going := [one for one in going if one[1].score > behind]):
            return sorted(finished, key=lambda one: -one.score)
        rows = [row for _, row in going]
        scores = step([parent for parent, _ in going], [row.tokens[-1] for row in rows])


def _looped(tokens: Tokens) -> int:
    """How many of the last tokens only repeat those before, if the decoder has run away."""
    for period in range(1, len(tokens) // _LEAST_COPIES + 1):
        span = period * max(_LEAST_COPIES, -(-_LOOP_TOKENS // period))
        if span <= len(tokens) and tokens[period - span :] == tokens[-span:-period]:
            return span - period
    return 0
