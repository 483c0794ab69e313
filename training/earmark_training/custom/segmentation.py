"""Chooses a model's segmentation from the recordings: speech or any sound, the sample rate and the window."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, RATE
from earmark.custom.card import Segmentation
from earmark.custom.segmenter import HOPS_AFTER, HOPS_BEFORE
from earmark_training.custom.recordings import SILENT_DB, Recording

_RATES = (RATE, 24_000, 32_000, 48_000)
_LOUD_RANGE_DB = 25
_SPEECH_SHARE = 0.4
_ROOM_DB, _HEADROOM_DB = -45, 15
_WORD_HOPS = 12
"""Recordings with no more sound than this are words or events, and each gets its own live result."""


class Overrides(NamedTuple):
    """What is not None overrides the recordings."""

    kind: Literal["speech", "sound"] | None = None
    rate: int | None = None
    window_seconds: float | None = None


def choose_segmentation(recordings: Sequence[Recording], overrides: Overrides) -> Segmentation:
    kind, rate, seconds = overrides
    if kind == "speech" or (kind is None and rate in (None, RATE) and _are_speech(recordings)):
        segmentation = Segmentation()
    else:
        quiet_peak = np.percentile([recording.levels.max() for recording in recordings], 2)
        floor = round(float(np.clip(quiet_peak - _HEADROOM_DB, SILENT_DB, _ROOM_DB)))
        segmentation = Segmentation(silence_db=floor, rate=rate or _rate(recordings))
    longest = int(np.percentile([recording.activity(segmentation).sum() for recording in recordings], 95))
    if longest <= _WORD_HOPS:
        window = longest + HOPS_BEFORE + HOPS_AFTER + 1
        segmentation = segmentation.model_copy(update={"window": window, "pause": 3, "memory": 5})
    return segmentation.model_copy(update={"window": round(seconds * HOPS_PER_SECOND)}) if seconds else segmentation


def describe(segmentation: Segmentation) -> str:
    windows = f"at {segmentation.rate / 1000:g} kHz, in windows of up to {segmentation.window / HOPS_PER_SECOND:g} s"
    if segmentation.is_for_speech:
        return f"speech only, {windows}"
    return f"any sound above {segmentation.silence_db:g} dBFS, {windows}"


def _are_speech(recordings: Sequence[Recording]) -> bool:
    """Every class must be: a speech gate would leave nothing of the others."""
    shares = defaultdict(list)
    for recording in recordings:
        shares[recording.label].append(
            recording.speech[recording.levels > recording.levels.max() - _LOUD_RANGE_DB].mean()
        )
    return all(np.median(own) >= _SPEECH_SHARE for own in shares.values())


def _rate(recordings: Sequence[Recording]) -> int:
    """By what the recordings hold, and not by their headers: Opus always says 48 kHz."""
    top = np.median([recording.analysis.top_hertz for recording in recordings])
    return next((rate for rate in _RATES if top <= rate / 2), _RATES[-1])
