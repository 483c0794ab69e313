"""One look: a few seconds of speech in, a score for every language out."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.events import GENDERS
from earmark.features import mel
from earmark.language.adapter import LANGUAGE_BIAS, TRAITS_BIAS, TRAITS_CENTRE, TRAITS_MATRIX, Adapter
from earmark.runtime import CPU, load_graph
from earmark.units import FRAME_SAMPLES, RATE, Floats

_DYNAMIC_RANGE = 8
_TRAILING_SILENT_FRAMES = 20
_RMS = 0.05


class Excerpt(NamedTuple):
    """The arguments of a look."""

    samples: Floats
    is_glance: bool


class Scores(NamedTuple):
    """What a look found."""

    languages: Floats
    """A calibrated log-likelihood for each of `CODES`."""
    traits: Mapping[str, Floats] = {}
    """The probabilities of `gender` and `age`, if the adapter has a head for them."""


class Whisper:
    """Safe to call from several threads at once."""

    def __init__(self, graph: Path, adapter: Adapter, provider: str = CPU) -> None:
        self._session = load_graph(graph, provider=provider)
        self._card, self._tensors = adapter.card, adapter.tensors

    def look(self, samples: Floats, is_glance: bool = False) -> Scores:
        """A glance costs two thirds as much, is wrong a little more often, and says nothing about the voice."""
        (logits, voice), tensors, seconds = self.raw(samples, is_glance), self._tensors, len(samples) / RATE
        languages = (logits + tensors.get(LANGUAGE_BIAS, 0)) * self._card.trust.after(seconds)
        if is_glance or not (heads := self._card.traits):
            return Scores(languages)
        traits = (voice - tensors[TRAITS_CENTRE]) @ tensors[TRAITS_MATRIX] + tensors[TRAITS_BIAS]
        sums = dict(zip(("gender", "age"), np.split(seconds * traits, [len(GENDERS)]), strict=True))
        return Scores(languages, {name: head.probabilities(sums[name], seconds) for name, head in heads.items()})

    def raw(self, samples: Floats, is_glance: bool = False) -> tuple[Floats, Floats]:
        """Whisper's own logits, and statistics of its early layers."""
        inputs = {"mel": spectrogram(samples), "merge": np.array([2 if is_glance else 1], np.int64)}
        logits, voice = self._session.run(("logits", "voice"), inputs)
        return logits[0], voice


def spectrogram(samples: Floats) -> Floats:
    """Whisper's input for the speech, at a standard level, then 0.2 s of silence and three frames more."""
    levelled = samples * (_RMS / (samples.std() + 1e-9))
    centring = mel.WINDOW_SAMPLES // 2
    spectra = mel.log_mel(np.pad(levelled, (centring, centring - FRAME_SAMPLES))[None])[0]
    floor = spectra.max() - _DYNAMIC_RANGE
    padded = np.full((len(spectra) // 2 * 2 + _TRAILING_SILENT_FRAMES + 3, mel.BANDS), floor, np.float32)
    padded[: len(spectra)] = np.maximum(spectra, floor)
    return (padded + 4) / 4
