"""Plays the test part through the engine, as `earmark classify` would, so that its figures are the product's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earmark.custom.language import CustomLanguage
from earmark.custom.model import CustomModel, CustomModels
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.events import OTHER, Decision, End
from earmark.language.model import LanguageModel
from earmark.settings import Settings
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.scoring import Predictions
from earmark_training.custom.workspace import Workspace


class Decided(NamedTuple):
    """The shares of the recordings whose first decision named a language."""

    rightly: float
    wrongly: float


class Trial(NamedTuple):
    predictions: Predictions
    decided: Decided | None
    """For a language model."""


def try_model(model: CustomModel, dataset: Dataset, workspace: Workspace) -> Trial:
    if (name := model.card.name) == "language":
        return try_language_model(CustomLanguage(model), dataset, workspace)
    models = replace(Models.for_voices(Settings()), custom=CustomModels([model]))
    return Trial(_play(models, Settings(), name, dataset, workspace)[0], None)


def try_language_model(model: LanguageModel, dataset: Dataset, workspace: Workspace) -> Trial:
    """The classes are the candidates."""
    settings = Settings(languages=tuple(dataset.labels))
    predictions, named = _play(
        replace(Models.for_voices(settings), language=model), settings, "language", dataset, workspace
    )
    is_right = np.array(named) == np.array(dataset.labels)[predictions.truth]
    return Trial(
        predictions, Decided(float(is_right.mean()), float((np.isin(named, dataset.labels) & ~is_right).mean()))
    )


def _play(
    models: Models, settings: Settings, name: str, dataset: Dataset, workspace: Workspace
) -> tuple[Predictions, list[str]]:
    """Also the language of each first decision."""
    rows, columns = dataset.rows("test"), [*dataset.labels, "" if OTHER in dataset.labels else OTHER]

    def play(row: int) -> tuple[list[float], str]:
        samples, rate = dataset.recordings[row].read_as_recorded()
        engine = Engine(models, settings)
        stream = engine.open(StreamSpec("test", rate, "file"))
        stream.feed(samples)
        stream.close()
        events = [*engine.run()]
        (result,) = (event.results[name] for event in events if isinstance(event, End))
        decision = next(event for event in events if isinstance(event, Decision))
        return [result.probs.get(label, 0) if result else 0 for label in columns], decision.language or ""

    probabilities, named = zip(*workspace.map(play, rows.tolist(), "Testing"), strict=True)
    return Predictions(rows, np.array(dataset.truth(rows)), np.array(probabilities)), [*named]
