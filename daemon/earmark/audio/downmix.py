"""Mixes channels down to one, for files and live audio alike."""

from functools import reduce

import numpy as np

from earmark.common.units import Floats

_BLOCK_FRAMES = 128
_DECAY = 1 - 1 / 64
"""For each block. The covariance remembers a second at 8 kHz."""
_MOST_FRAMES_AT_ONCE = 128 * _BLOCK_FRAMES


class Downmix:
    """The channels' mean, after inverting those in opposite phase, as a miswired microphone's is.

    A block's polarities come from the blocks before it. So nothing is held back, and where the stream is cut does not
    change the output.
    """

    def __init__(self) -> None:
        self._begin(channels=0)

    def __call__(self, frames: Floats) -> Floats:
        """`[frames, channels]` to `[frames]`"""
        if frames.shape[1] == 1:
            return frames[:, 0]
        if frames.shape[1] != len(self._covariance):
            self._begin(frames.shape[1])
        cuts = range(_MOST_FRAMES_AT_ONCE, len(frames), _MOST_FRAMES_AT_ONCE)
        return np.concatenate([self._mix(some) for some in np.split(frames, cuts)])

    def _begin(self, channels: int) -> None:
        self._covariance: Floats = np.zeros((channels, channels))
        self._partial_block: Floats = np.zeros((0, channels), np.float32)

    def _mix(self, frames: Floats) -> Floats:
        earlier, channels = self._partial_block.shape
        measured = np.concatenate([self._partial_block, frames])
        whole = len(measured) - len(measured) % _BLOCK_FRAMES
        self._partial_block = measured[whole:]
        covariances = [self._covariance]
        for covariance in _covariances(measured[:whole].reshape(-1, _BLOCK_FRAMES, channels)):
            covariances.append(_DECAY * covariances[-1] + covariance)
        self._covariance = covariances[-1]
        polarities = _polarities(np.array(covariances)).repeat(_BLOCK_FRAMES, axis=0)[earlier : len(measured)]
        with np.errstate(invalid="ignore", over="ignore"):  # The engine reports samples that are not finite.
            return reduce(np.add, (frames * polarities).T) / np.float32(channels)


def _covariances(blocks: Floats) -> Floats:
    """Of `[blocks, frames, channels]`. Neither a DC offset nor one wild sample may outweigh the sound."""
    rows = np.fmin(np.fmax(blocks.transpose(0, 2, 1), -1, order="C"), 1).astype(np.float64)
    rows -= rows.mean(axis=2, keepdims=True)
    return rows @ rows.transpose(0, 2, 1)


def _polarities(covariances: Floats) -> Floats:
    """Of the channels that carry the loudest one's sound, the first keeps its sign, whichever is loudest just now."""
    blocks = np.arange(len(covariances))
    loudest = covariances.diagonal(axis1=1, axis2=2).argmax(axis=1)
    shared = covariances[blocks, loudest]
    signs = np.sign(shared) * (np.abs(shared) > shared[blocks, loudest, None] / 2)
    first = signs[blocks, (signs != 0).argmax(axis=1), None]
    return np.where(signs * first < 0, np.float32(-1), np.float32(1))
