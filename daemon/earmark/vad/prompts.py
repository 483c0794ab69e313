"""The recordings that `decision.prompts` names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from earmark.audio.files import Recording
from earmark.audio.folders import recordings_at
from earmark.audio.resample import resample
from earmark.common.units import FRAME_SAMPLES, RATE, Floats
from earmark.errors import AudioError, SettingsError
from earmark.vad.echo_matching import PAST_SAMPLES, fingerprints

MOST_MINUTES = 30
"""Every hop that is heard is compared with all of them."""

_GAP_SAMPLES = RATE // 2
"""As long as a match takes to be given up."""
_MISMATCH = 100
"""The weight of a frame that no match may cross."""


@dataclass(frozen=True, eq=False)
class Prompts:
    """End to end, with silence before and after each."""

    samples: Floats
    fingerprints: Floats

    @classmethod
    def load(cls, paths: Sequence[Path]) -> Self | None:
        """None without any. Raises `SettingsError`."""
        try:
            recordings = [np.pad(one, (_GAP_SAMPLES, _GAP_SAMPLES + -len(one) % FRAME_SAMPLES)) for one in _read(paths)]
        except (AudioError, OSError) as error:
            raise SettingsError(f"decision.prompts: {error}") from error
        if not recordings:
            return None
        prints = [fingerprints(np.pad(samples, (PAST_SAMPLES, 0))) for samples in recordings]
        for frames in prints:
            frames[-2:, -1] = _MISMATCH
        return cls(np.concatenate(recordings, dtype=np.float16), np.concatenate(prints))


def _read(paths: Sequence[Path]) -> Iterator[Floats]:
    seconds = 0.0
    for file in dict.fromkeys(file for path in paths for file in recordings_at(path)):
        with Recording(file) as recording:
            pieces = []
            for piece in recording:
                pieces.append(piece)
                if (seconds := seconds + len(piece) / recording.rate) > 60 * MOST_MINUTES:
                    raise AudioError(f"together they may last {MOST_MINUTES} minutes, and {file} goes past that")
            recording.log_notices()
            yield resample(np.nan_to_num(np.concatenate(pieces), posinf=0, neginf=0), recording.rate, RATE)
