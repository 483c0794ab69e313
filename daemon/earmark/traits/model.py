"""The voice model, a GRU: one hop of many streams in, speech and evidence about the voice out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from earmark.common.units import FRAMES_PER_SECOND, Floats
from earmark.events import AGES, GENDERS, Results
from earmark.features.mfcc import Context, MfccExtractor, Recipe
from earmark.models.calibration import Calibration, result
from earmark.models.card import GRAPH_FILE, Card
from earmark.models.network import Network

STEP_FRAMES = 5
"""The model advances once in this many frames."""

# Evidence is a vector of speech-weighted sums, so the evidence of any stretch is the sum of its hops'.
SECONDS = 0
GENDER = slice(1, 1 + len(GENDERS))
AGE = slice(GENDER.stop, GENDER.stop + len(AGES))
EMBEDDING = slice(AGE.stop, None)
_HALF_RELIABLE = 1.5
"""In seconds. Part of format 1: each card's weights were fitted with it."""


class VoiceCalibration(BaseModel, frozen=True):
    """Calibrates the similarity of two stretches of speech, by how long each is."""

    weights: list[float] = [0, 0, 0, 0]

    @staticmethod
    def terms(first: Floats, second: Floats) -> Floats:
        """The cosine comes first. The arguments are evidence, and broadcast."""
        one, other = first[..., EMBEDDING], second[..., EMBEDDING]
        cosine = np.vecdot(one, other) / np.sqrt(np.vecdot(one, one) * np.vecdot(other, other) + 1e-12)
        reliability = ((1 + _HALF_RELIABLE / first[..., SECONDS]) * (1 + _HALF_RELIABLE / second[..., SECONDS])) ** -0.5
        return np.stack([cosine, cosine * reliability, reliability, np.ones_like(cosine)], axis=-1)

    def same_voice(self, first: Floats, second: Floats) -> Floats:
        """The log-likelihood ratio of one voice against two."""
        return self.terms(first, second) @ self.weights


class VoiceCard(Card, frozen=True):
    kind: Literal["voice"] = "voice"
    features: Recipe
    labels: dict[str, tuple[str, ...]] = {"gender": GENDERS, "age": AGES}
    gender: Calibration = Calibration()
    age: Calibration = Calibration()
    speaker: VoiceCalibration = VoiceCalibration()

    def traits(self, evidence: Floats) -> Results:
        seconds = evidence[SECONDS] + 1e-6
        return {
            "gender": result(GENDERS, self.gender.probabilities(evidence[GENDER], seconds)),
            "age": result(AGES, self.age.probabilities(evidence[AGE], seconds)),
        }


@dataclass(slots=True)
class VoiceState:
    """What one stream carries from hop to hop."""

    context: Context
    hidden: Floats


class VoiceModel:
    def __init__(self, folder: Path) -> None:
        self.card = VoiceCard.read(folder)
        self._extractor = MfccExtractor(self.card.features)
        self._network = Network(folder / GRAPH_FILE)

    def new_state(self) -> VoiceState:
        return VoiceState(self._extractor.silence(), self._network.first_state())

    def evidence(self, samples: Floats, states: Sequence[VoiceState]) -> tuple[Floats, Floats]:
        """Advance each stream's state over its row of whole hops.

        Returns the probability of speech, `[streams, steps]`, and the evidence, `[streams, steps, size]`.
        """
        context = Context(*map(np.concatenate, zip(*(state.context for state in states), strict=True)))
        vectors, context = self._extractor(samples, context)
        before = np.array([state.hidden for state in states])
        speech, traits, hidden = self._network.run("speech", "traits", "next_state", features=vectors, state=before)
        for row, state in enumerate(states):
            own = slice(row, row + 1)
            state.context, state.hidden = Context(context.samples[own], context.mfccs[own]), hidden[row]
        seconds = speech[..., None] * np.float32(STEP_FRAMES / FRAMES_PER_SECOND)
        return speech, np.concatenate([seconds, traits * seconds], axis=2)
