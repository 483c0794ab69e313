"""A user's model in Whisper's place, so that candidates, decisions, turns and routes all follow from it."""

from typing import Self

import numpy as np

from earmark.custom.card import CustomCard
from earmark.custom.model import CustomModel
from earmark.language.candidates import NEVER_TAUGHT
from earmark.language.codes import CODES
from earmark.language.whisper import Scores, Whisper
from earmark.settings import Settings
from earmark.units import HOP_SAMPLES, RATE, Floats

_LEAST_LOG_LIKELIHOOD = -10


class CustomLanguage(Whisper):
    def __init__(self, model: CustomModel) -> None:
        self._model = model
        self._places = [CODES.index(code) for code in model.card.labels]

    @classmethod
    def chosen_in(cls, settings: Settings) -> Self | None:
        folders = (folder for folder in settings.models if CustomCard.read(folder).name == "language")
        return next((cls(CustomModel.read(folder)) for folder in folders), None)

    def look(self, samples: Floats, is_glance: bool = False) -> Scores:
        card, hops = self._model.card, samples.reshape(-1, HOP_SAMPLES)
        windows = np.array_split(hops, -(-len(hops) // card.listening.window))
        logits = np.mean([self._model.logits(window.ravel()) for window in windows], axis=0)
        scores = np.full(len(CODES), NEVER_TAUGHT, np.float32)
        known = (logits - logits.max()) * card.head.trust.after(len(samples) / RATE)
        scores[self._places] = np.maximum(known, _LEAST_LOG_LIKELIHOOD)
        return Scores(scores)
