"""When each token of a text was said, from where the decoder attended while it wrote that token.

A few heads follow the speech. They are told from the others by how concentrated their attention is (Yeh et al. 2025),
so any Whisper can be aligned.
"""

from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats

FRAMES_A_SECOND = 50
_HEADS = 8


class Alignment(NamedTuple):
    """In the encoder's frames."""

    edges: np.ndarray
    """Where each token begins, and then where the last one ends."""
    peaks: np.ndarray
    """Where each token was attended to most."""


def align(attention: Floats) -> Alignment:
    """From `[heads, tokens, frames]`. The last token is the end of the text."""
    concentration = np.linalg.norm(attention, axis=2).sum(axis=1) + np.linalg.norm(attention, axis=1).sum(axis=1)
    weights = attention[np.argsort(-concentration)[:_HEADS]].mean(axis=0)
    edges = _viterbi(weights / (np.linalg.norm(weights, axis=0) + 1e-9))
    spans = zip(weights, edges, edges[1:], strict=False)
    return Alignment(edges, np.array([start + row[start : end + 1].argmax() for row, start, end in spans], int))


def _viterbi(scores: Floats) -> np.ndarray:
    """The first frame of each row, if the rows share out the frames in order and for the highest sum."""
    sums = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    best, openings = sums[0], []
    for row in sums[1:]:
        openings.append(best - row)
        best = row + np.maximum.accumulate(openings[-1])
    edges = [scores.shape[1] - 1]
    for opening in reversed(openings):
        edges.append(int(opening[: edges[-1] + 1].argmax()))
    return np.array([0, *edges[:0:-1]])
