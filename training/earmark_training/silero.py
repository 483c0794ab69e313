"""Silero VAD, the teacher of the speech head."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.common.units import FRAME_SAMPLES, Floats
from earmark.errors import EarmarkError
from earmark.models.network import Network

_CHUNK, _OVERLAP = 512, 64


class Silero:
    def __init__(self) -> None:
        # Importing the package would need PyTorch; its ONNX file does not.
        try:
            graph = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
        except PackageNotFoundError:
            raise EarmarkError("Silero VAD is missing; `scripts/setup train` installs it") from None
        self._network = Network(Path(str(graph)))

    def __call__(self, samples: Floats) -> Floats:
        """The probability of speech in each 10 ms frame."""
        padded = np.pad(samples, (_OVERLAP, -len(samples) % _CHUNK))
        chunks = np.ascontiguousarray(sliding_window_view(padded, _OVERLAP + _CHUNK)[::_CHUNK])
        state = np.zeros((1, 1, 128), np.float32)
        speech = self._network.run(input=chunks, h=state, c=state)[0].ravel()
        return speech[np.arange(len(samples) // FRAME_SAMPLES) * FRAME_SAMPLES // _CHUNK]
