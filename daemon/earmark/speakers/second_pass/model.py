"""What the second pass has learnt: an embedding from Whisper, features for the hidden Markov model, and a count."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from earmark.common.units import Floats
from earmark.errors import ModelError
from earmark.models.card import Card
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.second_pass.whisper import Layers

TENSORS_FILE = "second-pass.safetensors"
_OF_FEATURES = "centre", "projection", "between_voices", "between_calls"


class SecondPassCard(Card, frozen=True):
    kind: Literal["second-pass"] = "second-pass"
    layers: Layers
    same_voice: dict[str, float]
    """A logistic regression: the weight of each of a pair of clusters' `comparisons`."""


@dataclass(frozen=True)
class SecondPassModel:
    card: SecondPassCard
    whisper_centre: Floats
    whisper_projection: Floats
    """From the statistics of Whisper's layers to an embedding."""
    hmm: DiarizationModel
    """The first pass's, but its features also draw on that embedding."""

    @classmethod
    def read(cls, folder: Path, first_pass: DiarizationModel) -> Self:
        card = SecondPassCard.read(folder)
        try:
            tensors = {name: array.astype(np.float32) for name, array in load_file(folder / TENSORS_FILE).items()}
            hmm = DiarizationModel(first_pass.card, **{name: tensors.pop(name) for name in _OF_FEATURES})
            return cls(card, hmm=hmm, **tensors)
        except (OSError, SafetensorError, KeyError, TypeError) as error:
            raise ModelError(f"{folder / TENSORS_FILE}: {error}") from error

    def write(self, folder: Path) -> None:
        tensors = {name: np.ascontiguousarray(getattr(self.hmm, name), np.float32) for name in _OF_FEATURES}
        tensors["whisper_centre"] = self.whisper_centre.astype(np.float32)
        tensors["whisper_projection"] = np.ascontiguousarray(self.whisper_projection, np.float16)
        (folder / TENSORS_FILE).write_bytes(save(tensors))
        self.card.write(folder)

    def embed(self, statistics: Floats) -> Floats:
        return (statistics - self.whisper_centre) @ self.whisper_projection
