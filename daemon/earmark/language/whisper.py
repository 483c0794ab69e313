"""One look: a few seconds of speech in, a score for every language out."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.events import GENDERS
from earmark.features import mel
from earmark.language.adapter import TRAITS_BIAS, TRAITS_CENTRE, TRAITS_MATRIX, Adapter
from earmark.language.hmm import HmmParameters
from earmark.runtime import CPU, load_graph
from earmark.units import FRAME_SAMPLES, RATE, Floats

_DYNAMIC_RANGE = 8
_TRAILING_SILENT_FRAMES = 20
_RMS = 0.05


class Excerpt(NamedTuple):
    """Speech to look at."""

    samples: Floats
    is_glance: bool = False
    is_second_opinion: bool = False


class Scores(NamedTuple):
    """What a look found."""

    languages: Floats
    """A calibrated log-likelihood for each of `CODES`."""
    traits: Mapping[str, Floats] = {}
    """The probabilities of `gender` and `age`, if the adapter has a head for them."""
    hmm: HmmParameters = HmmParameters()
    """How the model's looks are to be joined."""


class Whisper:
    """Safe to call from several threads at once."""

    second_opinion: "Whisper | None" = None

    def __init__(self, graph: Path, adapter: Adapter, provider: str = CPU) -> None:
        self._session = load_graph(graph, provider=provider)
        self._adapter = adapter

    def score(self, excerpt: Excerpt) -> Scores:
        model = self.second_opinion if excerpt.is_second_opinion and self.second_opinion else self
        return model.look(excerpt.samples, excerpt.is_glance)

    def look(self, samples: Floats, is_glance: bool = False) -> Scores:
        """A glance costs two thirds as much, is wrong a little more often, and says nothing about the voice."""
        (logits, voice), seconds = self.raw(samples, is_glance), len(samples) / RATE
        languages, card, tensors = self._adapter.calibrated(logits, seconds), self._adapter.card, self._adapter.tensors
        if is_glance or not card.traits:
            return Scores(languages, hmm=card.hmm)
        traits = (voice - tensors[TRAITS_CENTRE]) @ tensors[TRAITS_MATRIX] + tensors[TRAITS_BIAS]
        sums = dict(zip(("gender", "age"), np.split(seconds * traits, [len(GENDERS)]), strict=True))
        heard: dict[str, Floats] = {name: head.probabilities(sums[name], seconds) for name, head in card.traits.items()}
        return Scores(languages, heard, card.hmm)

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
