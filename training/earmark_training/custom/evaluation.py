"""Plays the test part through the engine, as `earmark classify` would, so that its figures are the product's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from earmark.custom.language import CustomLanguage
from earmark.custom.model import CustomModel, CustomModels
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.evaluation.statistics import balanced
from earmark.events import OTHER, Decision, End, Result
from earmark.language.model import LanguageModel
from earmark.settings import Settings
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.recordings import Recording
from earmark_training.custom.scoring import Predictions
from earmark_training.custom.workspace import Workspace


class Decided(NamedTuple):
    """The shares of the recordings whose first decision named a language. Every class counts the same."""

    rightly: float
    wrongly: float


class Trial(NamedTuple):
    predictions: Predictions
    decided: Decided | None = None
    """For a language model."""
    rejected: int = 0
    """Of the dataset's foreign recordings, those that got no class."""


class _Heard(NamedTuple):
    result: Result | None
    first_language: str | None


def try_model(model: CustomModel, dataset: Dataset, workspace: Workspace) -> Trial:
    if (name := model.card.name) == "language":
        return try_language_model(CustomLanguage(model), dataset, workspace)
    models = replace(Models.for_voices(settings := Settings()), custom=CustomModels([model]))
    play = partial(_play, models, settings, name)
    own, foreign = (workspace.map(play, some, "Testing") for some in (_tested(dataset), dataset.foreign))
    return Trial(_predictions(own, dataset), rejected=sum(not one.result or one.result.top == OTHER for one in foreign))


def try_language_model(model: LanguageModel, dataset: Dataset, workspace: Workspace) -> Trial:
    """The classes are the candidates."""
    settings = Settings(languages=tuple(dataset.labels))
    models = replace(Models.for_voices(settings), language=model)
    heard = workspace.map(partial(_play, models, settings, "language"), _tested(dataset), "Testing")
    predictions, named = _predictions(heard, dataset), np.array([one.first_language or "" for one in heard])
    is_right = named == np.array(dataset.labels)[predictions.truth]
    weights = balanced(np.ones(len(named)), predictions.truth)
    return Trial(
        predictions, Decided(float(weights @ is_right), float(weights @ (np.isin(named, dataset.labels) & ~is_right)))
    )


def _tested(dataset: Dataset) -> list[Recording]:
    return [dataset.recordings[row] for row in dataset.rows("test")]


def _play(models: Models, settings: Settings, name: str, recording: Recording) -> _Heard:
    samples, rate = recording.read_as_recorded()
    engine = Engine(models, settings)
    stream = engine.open(StreamSpec("test", rate, "file"))
    stream.feed(samples)
    stream.close()
    events = [*engine.run()]
    (result,) = (event.results[name] for event in events if isinstance(event, End))
    return _Heard(result, next(event.language for event in events if isinstance(event, Decision)))


def _predictions(heard: Sequence[_Heard], dataset: Dataset) -> Predictions:
    rows, columns = dataset.rows("test"), [*dataset.labels, "" if OTHER in dataset.labels else OTHER]
    probabilities = [[one.result.probs.get(label, 0) if one.result else 0 for label in columns] for one in heard]
    return Predictions(rows, np.array(dataset.truth(rows)), np.array(probabilities))
