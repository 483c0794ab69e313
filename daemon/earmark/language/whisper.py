"""One look: a few seconds of speech in, a score for every language out."""

from pathlib import Path

import numpy as np

from earmark.card import GRAPH_FILE
from earmark.features import mel
from earmark.runtime import load_graph
from earmark.units import FRAME_SAMPLES, Floats

_POSITIONS = 1500
"""Whisper's encoder was trained on 30 s, a position for every two frames."""
_DYNAMIC_RANGE = 8
_TRAILING_SILENT_FRAMES = 20
_SILENCE_TOKENS = 40
_RMS = 0.05


class Whisper:
    """Safe to call from several threads at once."""

    def __init__(self, folder: Path) -> None:
        self._session = load_graph(folder / GRAPH_FILE)

    def look(self, samples: Floats) -> Floats:
        """The logit of each of `CODES`."""
        return self._session.run(None, graph_inputs(samples))[0][0]


def graph_inputs(samples: Floats) -> dict[str, np.ndarray]:
    """The speech and 0.2 s of silence, then a few weighted tokens for the rest of the 30 s."""
    levelled = samples * (_RMS / (samples.std() + 1e-9))
    centring = mel.WINDOW_SAMPLES // 2
    spectra = mel.log_mel(np.pad(levelled, (centring, centring - FRAME_SAMPLES))[None])[0]
    heard = (len(spectra) + _TRAILING_SILENT_FRAMES) // 2

    # Row `heard` of the convolutions' output sees nothing but silence, so it serves every stand-in.
    floor = spectra.max() - _DYNAMIC_RANGE
    padded = np.full((2 * heard + 3, mel.BANDS), floor, np.float32)
    padded[: len(spectra)] = np.maximum(spectra, floor)
    positions, weights = _stand_ins(heard)
    return {
        "mel": (padded + 4) / 4,
        "rows": np.minimum(np.arange(heard + len(positions)), heard),
        "positions": np.concatenate([np.arange(heard), positions]),
        "log_weights": np.log(np.concatenate([np.ones(heard), weights]), dtype=np.float32),
    }


def _stand_ins(first: int) -> tuple[np.ndarray, Floats]:
    """The centres and lengths of equal spans that cover the positions from `first` on."""
    edges = np.linspace(first, _POSITIONS, _SILENCE_TOKENS + 1)
    return ((edges[1:] + edges[:-1]) / 2).astype(np.int64), np.diff(edges)
