"""Tells a call with a party on each channel from ordinary stereo, whose channels are loud at the same times."""

import numpy as np

from earmark.common.units import Floats

MIXED_PARTIES = (
    "mixed-parties",
    "has a different party on each channel, and their voices were mixed; split the channels to hear each apart",
)
"""A status's code and message."""

_BLOCKS_PER_SECOND = 20
_LEVELS = 100
"""In decibels, up to full scale."""
_QUIETEST_SOUND = _LEVELS - 60
_FLOOR_SHARE, _ABOVE_FLOOR_DB = 0.1, 10
"""A channel's floor is the level that it is under for this share of the time. Hum and hiss stay near it."""
_APART_DB = 15
"""More than two microphones in one room differ by, and less than a line's crosstalk lies below the talker."""
_LEAST_BLOCKS_ALONE, _LEAST_SHARE_ALONE = 6, 0.2


class ChannelLevels:
    """Counts the blocks at each pair of levels, so memory does not grow with a recording's length."""

    def __init__(self, rate: int) -> None:
        self._block = max(rate // _BLOCKS_PER_SECOND, 1)
        self._rest: Floats = np.zeros((0, 2), np.float32)
        self._counts = np.zeros((_LEVELS, _LEVELS), np.int64)

    def add(self, frames: Floats) -> None:
        """`[frames, channels]`. Only two channels can be a call's."""
        if frames.shape[1] != 2:
            return
        frames = np.concatenate([self._rest, frames])
        whole, self._rest = np.split(frames, [len(frames) - len(frames) % self._block])
        # Clipping keeps a sample that is not finite from spoiling the count.
        powers = np.fmin(np.fmax(whole.T, -1, order="C"), 1).reshape(2, -1, self._block).var(axis=2)
        levels = (10 * np.log10(powers + 1e-12) + _LEVELS).clip(0, _LEVELS - 1).astype(int)
        np.add.at(self._counts, tuple(levels), 1)

    @property
    def are_two_parties(self) -> bool:
        """Each channel has sound while the other is far weaker, and much of all the sound is like that."""
        if not self._counts.any():
            return False
        counts, (left, right) = self._counts, np.ogrid[:_LEVELS, :_LEVELS]
        on_left, on_right = left >= _threshold(counts.sum(axis=1)), right >= _threshold(counts.sum(axis=0))
        alone = (
            counts[on_left & (left - right >= _APART_DB)].sum(),
            counts[on_right & (right - left >= _APART_DB)].sum(),
        )
        sounding = counts[on_left | on_right].sum()
        return bool(min(alone) >= _LEAST_BLOCKS_ALONE and sum(alone) >= _LEAST_SHARE_ALONE * sounding)


def _threshold(counts: Floats) -> int:
    """The level from which a channel with these counts has sound."""
    floor = int(np.searchsorted(counts.cumsum(), _FLOOR_SHARE * counts.sum()))
    return max(floor + _ABOVE_FLOOR_DB, _QUIETEST_SOUND)
