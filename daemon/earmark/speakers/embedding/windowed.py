"""WeSpeaker's and 3D-Speaker's kind of model, which embeds a few seconds of filterbanks at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.common.units import HOP_SAMPLES, HOPS_PER_SECOND, Floats
from earmark.errors import ModelError
from earmark.features.mel import BANDS, kaldi_fbank
from earmark.speakers.embedding.model import ModelFiles, Phrase, SpeakerModel
from earmark.speakers.scoring import EMBEDDING, SECONDS

_FIRST_HOPS, _EVERY_HOPS, _WINDOW_HOPS = 5, 10, 20
"""A phrase is embedded early, and then each second. A longer window would often hold two people's turns."""


class WindowedModel(SpeakerModel):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        try:
            self.size = 2 + len(self._embedding(np.zeros(_FIRST_HOPS * HOP_SAMPLES, np.float32)))
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{files.name} must take [batch, frames, {BANDS}] filterbanks: {error}") from error

    def embed(self, phrases: Mapping[Phrase, Sequence[Floats]]) -> Mapping[Phrase, Sequence[Floats]]:
        """Every hop counts as speech, and the hop that ends a window carries its embedding."""
        evidence = {phrase: np.zeros((len(hops), self.size), np.float32) for phrase, hops in phrases.items()}
        for phrase, hops in phrases.items():
            evidence[phrase][:, SECONDS] = 1 / HOPS_PER_SECOND
            for length, (hop, row) in enumerate(
                zip(hops, evidence[phrase], strict=True), phrase.length - len(hops) + 1
            ):
                window = np.concatenate([phrase.states.get(self.id, hop[:0]), hop])[-_WINDOW_HOPS * HOP_SAMPLES :]
                phrase.states[self.id] = window
                if (length == _FIRST_HOPS or length % _EVERY_HOPS == 0) and len(window) >= _FIRST_HOPS * HOP_SAMPLES:
                    embedding = np.nan_to_num(self._embedding(window))
                    seconds = (_EVERY_HOPS if length > _EVERY_HOPS else _FIRST_HOPS) / HOPS_PER_SECOND
                    row[EMBEDDING] = seconds * embedding / (np.linalg.norm(embedding) + 1e-12)
        return {phrase: [*rows] for phrase, rows in evidence.items()}

    def _embedding(self, samples: Floats) -> Floats:
        assert self.card.filterbank
        # WeSpeaker counts in 16-bit steps, as Kaldi does. 3D-Speaker leaves the samples in -1..1.
        features = kaldi_fbank(samples * (32768.0 if self.card.filterbank == "hamming" else 1.0), self.card.filterbank)
        inputs = {next(iter(self._network.inputs)): (features - features.mean(axis=0))[None]}
        (embedding,) = self._network.run(**inputs)[-1]
        return embedding.reshape(embedding.shape[-1])
