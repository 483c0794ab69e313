"""The second pass: with the voices known, each block is judged by all that came before it and after it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.common.units import Floats
from earmark.models.calibration import softmax
from earmark.speakers.diarization.model import DiarizationModel

_ROUNDS = 2
_SMOOTHING_BLOCKS = 3


def resegment(
    model: DiarizationModel, features: Floats, hops: Floats, pauses: Floats, states: np.ndarray
) -> np.ndarray:
    """From a state for each block, numbered from 0, to better ones."""
    shares, switches = np.eye(states.max() + 1, dtype=np.float32)[states], model.switch(hops, pauses.astype(int))
    for _ in range(_ROUNDS * (shares.shape[1] > 1)):
        # A block is left out of its own voice, or it would vouch for where it already is.
        own = shares * hops[:, None]
        counts, sums = np.maximum(own.sum(axis=0) - own, 0), own.T @ features - own[..., None] * features[:, None]
        scores = model.log_likelihoods(features[:, None], hops[:, None, None], counts, sums)
        shares = _forward_backward(softmax(scores) + 1e-30, switches).astype(np.float32)
    return shares.argmax(axis=1)


def split(features: Floats, hops: Floats, states: np.ndarray) -> np.ndarray:
    """One state more: the one that varies most is cut across the direction in which it does."""
    best, moved = 0.0, np.zeros(0, int)
    for state in np.unique(states):
        own = np.flatnonzero(states == state)
        centred = (features[own] - np.average(features[own], 0, hops[own])) * hops[own, None]
        padded = np.pad(centred, ((_SMOOTHING_BLOCKS // 2,) * 2, (0, 0)))
        smooth = sliding_window_view(padded, _SMOOTHING_BLOCKS, axis=0).sum(axis=-1)
        places, strengths, _ = np.linalg.svd(smooth, full_matrices=False)
        if strengths[0] > best:
            best, moved = strengths[0], own[places[:, 0] * places[0, 0] < 0]
    states = states.copy()
    states[moved] = states.max() + 1
    return states


def _forward_backward(likelihoods: Floats, switches: Floats) -> Floats:
    forward, backward = np.ones_like(likelihoods, float), np.ones_like(likelihoods, float)
    moves = (switches / (likelihoods.shape[1] - 1)).tolist()
    stays = (1 - switches - moves).tolist()
    for block in range(1, len(likelihoods)):
        before, after = forward[block - 1] * likelihoods[block - 1], backward[-block] * likelihoods[-block]
        forward[block] = stays[block] / before.sum() * before + moves[block]
        backward[-block - 1] = stays[-block] / after.sum() * after + moves[-block]
    joint = forward * likelihoods * backward
    return joint / joint.sum(axis=1, keepdims=True)
