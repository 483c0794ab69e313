"""A small recurrent model in Whisper's place: no download and little CPU, but far less often right."""

from pathlib import Path
from typing import Literal, Self

from earmark.assets import LIGHT_MODEL
from earmark.card import GRAPH_FILE, Card
from earmark.features.extractor import Extractor, Recipe
from earmark.language.candidates import with_cantonese
from earmark.language.codes import TOKEN_CODES
from earmark.language.whisper import Scores, Whisper
from earmark.probability import Trust
from earmark.runtime import load_graph
from earmark.settings import LanguageSettings
from earmark.units import RATE, Floats


class LightCard(Card, frozen=True):
    kind: Literal["light"] = "light"
    labels: tuple[str, ...] = TOKEN_CODES
    features: Recipe
    trust: Trust


class LightModel(Whisper):
    def __init__(self, folder: Path) -> None:
        card = LightCard.read(folder)
        self._extractor, self._trust = Extractor(card.features), card.trust
        self._session = load_graph(folder / GRAPH_FILE)

    @classmethod
    def chosen_in(cls, settings: LanguageSettings) -> Self | None:
        return cls(settings.adapter or LIGHT_MODEL) if settings.model == "light" else None

    def look(self, samples: Floats, is_glance: bool = False) -> Scores:
        (logits,) = self._session.run(None, {"features": self._extractor.whole(samples)})
        return Scores(with_cantonese(logits * self._trust.after(len(samples) / RATE)))
