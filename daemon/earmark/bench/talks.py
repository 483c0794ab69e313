"""What the made-up callers say."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from earmark.audio.files import Recording
from earmark.audio.folders import recordings_in
from earmark.audio.resample import resample
from earmark.bench.caller import Talk
from earmark.errors import AudioError
from earmark.units import RATE

MOST_TALKS = 25


def read_talks(paths: Iterable[Path], seconds: int) -> Sequence[Talk]:
    """The beginnings of a few of the recordings, spread over all of them."""
    files = [file for path in paths for file in _files(path)]
    chosen = np.linspace(0, len(files), min(len(files), MOST_TALKS), endpoint=False, dtype=int)
    return [_talk(files[index], seconds) for index in chosen]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := list(recordings_in(path, lambda _: None))):
        raise AudioError(f"{path}: holds no recordings")
    return found


def _talk(file: Path, seconds: int) -> Talk:
    with Recording(file) as recording:
        samples = np.concatenate(list(islice(recording, seconds)))
        return Talk(resample(samples, recording.rate, RATE), seconds)
