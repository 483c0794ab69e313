"""Finds too many clusters, and merges them for as long as a logistic regression takes two for one voice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from earmark.common.units import Floats
from earmark.speakers.diarization.clustering import Block
from earmark.speakers.diarization.resegmentation import resegment
from earmark.speakers.scoring import EMBEDDING
from earmark.speakers.second_pass.model import SecondPassModel
from earmark.speakers.second_pass.whisper import BREAK_HOPS

_PIECE_HOPS = 10
_HALF_RELIABLE_HOPS, _RELIABLE_HOPS = 15, 150
"""Few voices say more than the second in training, so more speech makes the regression no stricter."""


class Talk(NamedTuple):
    """With a row for each block."""

    hops: Floats
    pauses: Floats
    features: Floats
    embeddings: dict[str, Floats]
    """Sums over the block's hops, by their model."""
    clusters: int
    """That the first pass found."""

    @classmethod
    def of(cls, model: SecondPassModel, blocks: Sequence[Block], shipped: str, embeddings: Floats) -> Self:
        """`embeddings` are Whisper's, with a row for each hop from the first block's on."""
        hops, pauses = np.array([(block.hops, block.pause) for block in blocks], np.float32).T
        whisper = np.array([embeddings[block.start - blocks[0].start :][: block.hops].sum(axis=0) for block in blocks])
        outputs = np.array([block.outputs(shipped) for block in blocks])
        features = model.hmm.features(np.hstack([outputs, whisper / hops[:, None]]))
        sums = {"speaker": np.array([block.evidence[shipped][EMBEDDING] for block in blocks]), "whisper": whisper}
        return cls(hops, pauses, features, sums, len({block.cluster for block in blocks}))


class Step(NamedTuple):
    states: np.ndarray
    """Each block's cluster, numbered from 0."""
    pair: tuple[int, int]
    """The two that are likeliest to be one voice."""
    comparisons: dict[str, float]
    log_odds: float


def voices(model: SecondPassModel, talk: Talk, speakers: int | None) -> np.ndarray:
    """Each block's, numbered from 0."""
    if speakers:
        return _resegmented(model, talk, _agglomerated(talk, speakers))
    return next((step.states for step in steps(model, talk) if step.log_odds < 0), np.zeros(len(talk.hops), int))


def steps(model: SecondPassModel, talk: Talk) -> Iterator[Step]:
    """From one cluster more than the first pass found, down to two."""
    states = _resegmented(model, talk, _agglomerated(talk, talk.clusters + 1))
    while states.max():
        firsts, seconds = np.triu_indices(states.max() + 1, 1)
        compared = _comparisons(talk, states, firsts, seconds)
        log_odds = np.sum([weight * compared[name] for name, weight in model.card.same_voice.items()], axis=0)
        best = log_odds.argmax()
        pair = firsts[best], seconds[best]
        yield Step(states, pair, {name: own[best] for name, own in compared.items()}, log_odds[best])
        states = _resegmented(model, talk, np.where(states == pair[1], pair[0], states))


def _comparisons(talk: Talk, states: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> dict[str, Floats]:
    members = np.eye(states.max() + 1, dtype=np.float32)[states].T
    hops, compared = members @ talk.hops, {}
    for name, sums in talk.embeddings.items():
        directions = (own := members @ sums) / (np.linalg.norm(own, axis=1, keepdims=True) + 1e-12)
        compared[f"{name} cosine"] = np.vecdot(directions[firsts], directions[seconds])
    means = members * talk.hops @ talk.features / hops[:, None]
    reliabilities = (1 + _HALF_RELIABLE_HOPS / np.minimum(hops, _RELIABLE_HOPS)) ** -0.5
    return compared | {
        "log distance": np.log(np.linalg.norm(means[firsts] - means[seconds], axis=1) + 1e-6),
        "reliability": (reliability := reliabilities[firsts] * reliabilities[seconds]),
        "reliability squared": reliability**2,
        "among others": np.full(len(firsts), len(hops) > 2, np.float32),
        "intercept": np.ones(len(firsts), np.float32),
    }


def _resegmented(model: SecondPassModel, talk: Talk, states: np.ndarray) -> np.ndarray:
    better = resegment(model.hmm, talk.features, talk.hops, talk.pauses, np.unique_inverse(states).inverse_indices)
    return np.unique_inverse(better).inverse_indices


def _agglomerated(talk: Talk, count: int) -> np.ndarray:
    """Ward's method for directions, on pieces of about a second: a merger costs the length that the sums lose."""
    pieces, piece, length = [], -1, np.inf
    for hops, pause in zip(talk.hops.tolist(), talk.pauses.tolist(), strict=True):
        if length >= _PIECE_HOPS or pause >= BREAK_HOPS:
            piece, length = piece + 1, 0
        pieces.append(piece)
        length += hops
    states, sums = np.array(pieces), np.zeros((piece + 1, talk.features.shape[1]))
    np.add.at(sums, states, talk.features * talk.hops[:, None])
    is_left, costs = np.ones(len(sums), bool), np.zeros((len(sums), len(sums)))

    def price(one: int) -> None:
        lengths, joined = np.linalg.norm([sums, sums + sums[one]], axis=2)
        costs[one] = costs[:, one] = np.where(is_left, lengths + lengths[one] - joined, np.inf)
        costs[one, one] = np.inf

    for one in range(len(sums)):
        price(one)
    for _ in range(len(sums) - count):
        one, other = divmod(int(costs.argmin()), len(sums))
        sums[one] += sums[other]
        states[states == other], is_left[other] = one, False
        costs[other] = costs[:, other] = np.inf
        price(one)
    return states
