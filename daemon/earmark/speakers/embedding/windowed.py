"""WeSpeaker's and 3D-Speaker's kind of model, which embeds a few seconds of filterbanks at a time."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from earmark.common.units import HOP_SAMPLES, HOPS_PER_SECOND, Floats
from earmark.errors import ModelError
from earmark.features.mel import BANDS, kaldi_fbank
from earmark.speakers.embedding.model import ModelFiles, Phrase, SpeakerModel

_SHORTEST_HOPS = 4
"""Such models pool over time after several strides, and need some frames left."""
_WINDOW_HOPS = 30
"""About the length that they are trained on."""
_UNSETTLED_HOPS = 20
"""A window is final once this much speech has followed it: a change of speaker is usually seen by then."""
_PREVIEW_HOPS = (8, 16, 30)
"""The lengths at which a turn's beginning is embedded, for an early answer."""


class WindowedAccumulator:
    """The turn is its final windows, and a preview of the speech since."""

    def __init__(self, embed: Callable[[Sequence[Floats]], Floats]) -> None:
        self._embed = embed
        self._final = self._preview = embed([])
        self._hops: list[Floats] = []
        self._previewed = 0

    @property
    def turn(self) -> Floats:
        return self._final + self._preview

    def add(self, hop: Floats) -> None:
        self._hops.append(hop)
        if len(self._hops) >= _WINDOW_HOPS + _UNSETTLED_HOPS:
            window = self._preview if self._previewed == _WINDOW_HOPS else self._embed(self._hops[:_WINDOW_HOPS])
            self._restart(self._final + window, self._hops[_WINDOW_HOPS:])
        elif len(self._hops) in _PREVIEW_HOPS and not self._final.any():
            self.rest()

    def before(self, hops: int) -> Floats:
        """Too costly to work out for a change that is only suspected."""
        return self.turn

    def since(self, hops: int) -> Floats:
        return np.zeros_like(self._final)

    def split(self, hops: int) -> Floats:
        place = max(0, len(self._hops) - hops)
        finished = self._final + (self._preview if place == self._previewed else self._embed(self._hops[:place]))
        self._restart(self._embed([]), self._hops[place:])
        self.rest()
        return finished

    def rest(self) -> None:
        if self._previewed != len(self._hops):
            self._preview, self._previewed = self._embed(self._hops), len(self._hops)

    def _restart(self, final: Floats, hops: list[Floats]) -> None:
        self._final, self._hops = final, hops
        self._preview, self._previewed = self._embed([]), 0


class WindowedModel(SpeakerModel):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        try:
            self._size = len(self._embedding(np.zeros(_SHORTEST_HOPS * HOP_SAMPLES, np.float32)))
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{files.name} must take [batch, frames, {BANDS}] filterbanks: {error}") from error

    def new_accumulator(self) -> WindowedAccumulator:
        return WindowedAccumulator(self._evidence)

    def embed(self, phrases: Mapping[Phrase, Sequence[Floats]]) -> Mapping[Phrase, Sequence[Floats]]:
        """Only the accumulator knows where a window ends."""
        return phrases

    def _evidence(self, hops: Sequence[Floats]) -> Floats:
        if len(hops) < _SHORTEST_HOPS:
            return np.zeros(2 + self._size)
        embedding = np.nan_to_num(self._embedding(np.concatenate(hops)))
        return np.r_[1, 0, embedding / (np.linalg.norm(embedding) + 1e-12)] * len(hops) / HOPS_PER_SECOND

    def _embedding(self, samples: Floats) -> Floats:
        assert self.card.filterbank
        features = kaldi_fbank(samples, self.card.filterbank)
        inputs = {next(iter(self._network.inputs)): (features - features.mean(axis=0))[None]}
        (embedding,) = self._network.run(**inputs)[-1]
        return embedding.reshape(embedding.shape[-1])
