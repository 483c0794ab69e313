"""A user's model: its card, and a graph from a window's `features` to its `logits`.

A recurrent graph also takes a `state` and gives the `next_state`. Its logits are a mean over time, so hearing a
window hop by hop comes to the same as hearing it whole.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from earmark.card import GRAPH_FILE
from earmark.custom.card import BUILT_IN_LABELS, CustomCard
from earmark.custom.features import FEATURES
from earmark.errors import ModelError, SettingsError
from earmark.events import Result
from earmark.language.candidates import Candidates
from earmark.probability import result
from earmark.route_checks import dead_routes
from earmark.runtime import load_graph
from earmark.settings import Settings
from earmark.units import HOPS_PER_SECOND, Floats

log = logging.getLogger(__name__)


class Network:
    """Safe to call from several threads at once."""

    def __init__(self, graph: Path | bytes) -> None:
        self._session = load_graph(graph)
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        self.first_state: Floats | None = np.zeros(shapes["state"], np.float32) if "state" in shapes else None

    def __call__(self, features: Floats) -> Floats:
        """The logits of a whole window."""
        if self.first_state is not None:
            return self.step(features, self.first_state)[0]
        return self._session.run(None, {"features": features})[0]

    def step(self, features: Floats, state: Floats) -> list[Floats]:
        """The logits of a part of a window, and the next state."""
        return self._session.run(("logits", "next_state"), {"features": features, "state": state})


class CustomModel:
    def __init__(self, card: CustomCard, network: Network) -> None:
        self.card, self.network = card, network
        self._workers = ThreadPoolExecutor(thread_name_prefix=f"model-{card.name}")
        # Subscribers expect every gender and every age, in order.
        self._labels = BUILT_IN_LABELS[card.name] if card.name in ("gender", "age") else card.labels
        self._places = [self._labels.index(label) for label in card.labels]

    @classmethod
    def read(cls, folder: Path) -> Self:
        model = cls(CustomCard.read(folder), Network(folder / GRAPH_FILE))
        try:
            model.result(model.logits(np.zeros(model.card.listening.hop_samples, np.float32)), 1)
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{folder}: {GRAPH_FILE} does not belong with the card ({error})") from error
        return model

    def logits(self, window: Floats) -> Floats:
        return self.network(FEATURES[self.card.features](window, self.card.listening.rate))

    def start_logits(self, window: Floats) -> Future[Floats]:
        return self._workers.submit(self.logits, window)

    def result(self, mean_logits: Floats, hops: int) -> Result:
        seconds, probabilities = hops / HOPS_PER_SECOND, np.zeros(len(self._labels))
        probabilities[self._places] = self.card.head.probabilities(mean_logits * seconds, seconds)
        return result(self._labels, probabilities)


class UsersModels(NamedTuple):
    """Those that the settings name, as they were when they were read."""

    panel: Sequence[CustomModel] = ()
    """They add or replace a result."""
    language: CustomModel | None = None

    @classmethod
    def load(cls, settings: Settings) -> Self:
        folders: dict[str, Path] = {}
        for folder in settings.models:
            if (name := CustomCard.read(folder).name) in folders:
                raise ModelError(f"{folders[name]} and {folder} are both named `{name}`")
            if name in BUILT_IN_LABELS:
                log.info("%s replaces the built-in %s result", folder, name)
            folders[name] = folder
        models = {name: CustomModel.read(folder) for name, folder in folders.items()}
        loaded = cls([model for name, model in models.items() if name != "language"], models.get("language"))
        loaded.check(settings)
        return loaded

    @property
    def labels(self) -> dict[str, Sequence[str]]:
        return {model.card.name: model.card.labels for model in (*self.panel, self.language) if model}

    def check(self, settings: Settings) -> None:
        """The settings may name only labels that the models have."""
        labels = self.labels
        for route in settings.routes:
            for name, wanted in route.models.items():
                if strangers := [label for label in wanted if label not in labels.get(name, wanted)]:
                    choice = ", ".join(labels[name])
                    raise SettingsError(
                        f"the route {route.name!r}: `{name}` has no label {strangers[0]!r}, only {choice}"
                    )
        if self.language and (strangers := Candidates(settings.languages).beyond(taught := labels["language"])):
            raise SettingsError(f"languages: your language model has no label {strangers[0]}, only {', '.join(taught)}")


def load_models(settings: Settings) -> Sequence[CustomModel]:
    """Those that add or replace a result, but for the language, which `custom.language` loads."""
    models = UsersModels.load(settings)
    for message in dead_routes(settings, models.labels):
        log.warning("%s", message)
    return models.panel
