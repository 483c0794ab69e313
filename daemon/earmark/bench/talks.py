"""What the made-up callers say."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from earmark.audio.files import Recording
from earmark.audio.resample import resample
from earmark.bench.caller import Talk
from earmark.units import RATE

MOST_TALKS = 25


def read_talks(files: Sequence[Path], seconds: int) -> Sequence[Talk]:
    """The beginnings of a few of the recordings, spread over all of them."""
    chosen = np.linspace(0, len(files), min(len(files), MOST_TALKS), endpoint=False, dtype=int)
    return [_talk(files[index], seconds) for index in chosen]


def _talk(file: Path, seconds: int) -> Talk:
    with Recording(file) as recording:
        samples = np.concatenate(list(islice(recording, seconds)))
        return Talk(resample(samples, recording.rate, RATE), seconds)
