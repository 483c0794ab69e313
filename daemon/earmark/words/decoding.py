"""Runs Whisper's decoder on many texts at once, and on each beginning that they share only once."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.common.units import Floats
from earmark.models.network import Network
from earmark.words.vocabulary import Tokens

_MOST_KEPT = 128
"""Every pass copies the cache. Beyond so many tokens, it drops those of the texts that a search has given up."""


class PrefixTree:
    """A pass costs little more for ten new tokens than for one, since most of its time goes on fetching weights."""

    def __init__(self, decoder: Network, projection: Network, memory: Mapping[str, Floats]) -> None:
        self._decoder, self._projection, self._memory = decoder, projection, memory
        shapes = {name: shape for name, shape in decoder.inputs.items() if name.startswith("past.")}
        self._past = {name: np.zeros((heads, 0, size), np.float32) for name, (heads, _, size) in shapes.items()}
        self._hidden: dict[Tokens, Floats] = {}
        """After each text so far, in the order of the cache."""

    def next_scores(self, texts: Sequence[Tokens]) -> Floats:
        """The log-probabilities of the token after each."""
        self.extend(texts)
        return self._projection.run(hidden=np.array([self._hidden[text] for text in texts]))[0]

    def extend(self, texts: Sequence[Tokens]) -> None:
        """Runs the tokens of these that are new, in one pass."""
        needed = dict.fromkeys(text[: at + 1] for text in texts for at in range(len(text)))
        if len(self._hidden) > len(needed) + _MOST_KEPT:
            kept = np.flatnonzero([text in needed for text in self._hidden])
            self._past = {name: past.take(kept, axis=1) for name, past in self._past.items()}
            self._hidden = {text: hidden for text, hidden in self._hidden.items() if text in needed}
        if new := [text for text in needed if text not in self._hidden]:
            self._run(new)

    def attention(self, text: Tokens) -> Floats:
        """To the speech, after each of its tokens: `[heads, tokens, heard]`."""
        afresh = PrefixTree(self._decoder, self._projection, self._memory)
        return afresh._run([text[: at + 1] for at in range(len(text))])

    def _run(self, new: Sequence[Tokens]) -> Floats:
        columns = {text: column for column, text in enumerate([*self._hidden, *new])}
        mask = np.full((len(new), len(columns)), -np.inf, np.float32)
        for row, text in zip(mask, new, strict=True):
            row[[columns[text[: at + 1]] for at in range(len(text))]] = 0
        tokens, positions = np.array([(text[-1], len(text) - 1) for text in new], np.int64).T.copy()
        *past, hidden, attention = self._decoder.run(
            tokens=tokens, positions=positions, mask=mask, **self._memory, **self._past
        )
        self._past = dict(zip(self._past, past, strict=True))
        self._hidden |= zip(new, hidden, strict=True)
        return attention
