"""What we have learnt about one set of Whisper's weights: how to make it work on short telephone speech."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from earmark.common.units import Floats
from earmark.errors import ModelError
from earmark.language.candidates import with_cantonese
from earmark.language.hmm import HmmParameters
from earmark.models.calibration import Calibration, LogitScale
from earmark.models.card import Card

TENSORS_FILE = "adapter.safetensors"
STAND_INS, STAND_IN_LOG_WEIGHTS = "encoder.stand_ins", "encoder.stand_in_log_weights"
"""Two tensors beside Whisper's own: the stand-ins' position embeddings, and how much silence each is worth."""
LOW_RANK = ".down", ".up"
"""After the name of a matrix: two factors of its correction, as `[inputs, rank]` and `[rank, outputs]`."""
LANGUAGE_BIAS, LENGTH_BIAS = "language.bias", "language.length_bias"
"""Added to the logits; the second is divided by the window's seconds."""
CANTONESE = "language.cantonese"
"""Weights on the logits, then an intercept: the log-odds of Cantonese against Mandarin."""
TRAITS_CENTRE, TRAITS_MATRIX, TRAITS_BIAS = "traits.centre", "traits.matrix", "traits.bias"
"""A linear head from the statistics of the early layers to the logits of the genders, then of the ages."""

_EVENLY_SPREAD = {int(position): 13.4 for position in np.linspace(420, 1499, 100)}
"""With these weights they stand for the 1,340 positions of silence after 3 s of speech."""


class AdapterCard(Card, frozen=True):
    kind: Literal["adapter"] = "adapter"
    fingerprint: int
    """Of the weights that it fits."""
    stand_ins: dict[int, float] = _EVENLY_SPREAD
    """Encoder positions, and how many positions of silence each stands for."""
    halved_at: int | None = Field(None, exclude_if=lambda layer: layer is None)
    """The encoder layer from which each two tokens are merged. The later layers hardly need the finer time."""
    scale: LogitScale = Field(LogitScale(limit=1, half_seconds=0.6), alias="trust")
    """Of the language logits."""
    hmm: HmmParameters = HmmParameters()
    traits: dict[Literal["gender", "age"], Calibration] = {}
    """Empty if there is no head for them."""


@dataclass(frozen=True)
class Adapter:
    card: AdapterCard
    tensors: dict[str, Floats] = field(default_factory=dict)
    """Corrections to Whisper's tensors of the same names, and our own heads."""

    @classmethod
    def plain(cls, fingerprint: int) -> Self:
        """For weights that we know nothing about."""
        return cls(AdapterCard(description="No adapter.", licence="", fingerprint=fingerprint))

    @classmethod
    def read(cls, folder: Path) -> Self:
        card = AdapterCard.read(folder)
        try:
            return cls(
                card, {name: array.astype(np.float32) for name, array in load_file(folder / TENSORS_FILE).items()}
            )
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{folder / TENSORS_FILE}: {error}") from error

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        halves = {name: np.ascontiguousarray(array, np.float16) for name, array in self.tensors.items()}
        (folder / TENSORS_FILE).write_bytes(save(halves))  # `save_file` would keep it from a service's user.
        self.card.write(folder)

    def calibrated(self, logits: Floats, seconds: float) -> Floats:
        """From Whisper's logits to a log-likelihood for each of `CODES`."""
        tensors = self.tensors
        biased = logits + tensors.get(LANGUAGE_BIAS, 0) + tensors.get(LENGTH_BIAS, 0) / seconds
        terms = np.append(logits - logits.mean(), np.float64(1))  # NumPy 2.6 warns of a Python number here.
        cantonese = float(terms @ tensors[CANTONESE]) if CANTONESE in tensors else None
        return with_cantonese(biased * self.card.scale.after(seconds), cantonese)

    def applied_to(self, weights: Mapping[str, Floats]) -> dict[str, Floats]:
        positions, spans = zip(*self.card.stand_ins.items(), strict=True)
        whole = {
            **weights,
            STAND_INS: weights["encoder.embed_positions.weight"][list(positions)],
            STAND_IN_LOG_WEIGHTS: np.log(spans, dtype=np.float32),
        }
        return {name: self._corrected(name, array) for name, array in whole.items()}

    def _corrected(self, name: str, array: Floats) -> Floats:
        down, up = (self.tensors.get(name + suffix) for suffix in LOW_RANK)
        if down is not None and up is not None:
            return array + (down @ up).T
        return array + self.tensors[name] if name in self.tensors else array


def fingerprint(weights: Mapping[str, Floats]) -> int:
    """Tells one Whisper from another, wherever its file came from."""
    return zlib.crc32(weights["decoder.layers.0.fc1.weight"].astype(np.float16).tobytes())
