"""A user's model: its card, and a graph from a window's `features` to its `logits`.

A recurrent graph also takes a `state` and gives the `next_state`. Its logits are a mean over time, so running a
window hop by hop comes to the same as running it whole.
"""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.custom.card import BUILT_IN_LABELS, CustomCard
from earmark.custom.features import FEATURES
from earmark.errors import ModelError
from earmark.events import Result
from earmark.models.calibration import result
from earmark.models.card import GRAPH_FILE
from earmark.models.network import Network

log = logging.getLogger(__name__)

_SUREST_NOVELTY = 10


class WindowNetwork(Network):
    @property
    def is_recurrent(self) -> bool:
        return "state" in self.inputs

    def __call__(self, features: Floats) -> Floats:
        """The logits of a whole window."""
        return self.step(features, None)[0] if self.is_recurrent else self.run(features=features)[0]

    def step(self, features: Floats, state: Floats | None) -> list[Floats]:
        """The logits of a part of a window, and the next state. The first part has no state."""
        state = np.zeros(self.inputs["state"], np.float32) if state is None else state
        return self.run("logits", "next_state", features=features, state=state)


class CustomModel:
    def __init__(self, card: CustomCard, network: WindowNetwork) -> None:
        self.card, self.network = card, network
        self._own = threading.local()
        # Subscribers expect every gender and every age, in order.
        self._labels = BUILT_IN_LABELS[card.name] if card.name in ("gender", "age") else card.answers
        self._places = [self._labels.index(label) for label in card.answers]

    @classmethod
    def read(cls, folder: Path) -> Self:
        model = cls(CustomCard.read(folder), WindowNetwork(folder / GRAPH_FILE))
        try:
            card, outputs = model.card, model.outputs(np.zeros(model.card.segmentation.hop_samples, np.float32))
            if len(outputs) != len(card.labels) + len(card.kept_languages) + bool(
                card.novelty and card.novelty.distance
            ):
                raise ValueError("it gives too few numbers")
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{folder}: {GRAPH_FILE} does not belong with the card ({error})") from error
        return model

    def outputs(self, window: Floats) -> Floats:
        """The logits, and whatever the card says follows them."""
        return self.network(FEATURES[self.card.features](window, self.card.segmentation.rate))

    def logits(self, window: Floats) -> Floats:
        return self.with_novelty(self.outputs(window), len(window) // self.card.segmentation.hop_samples)

    def with_novelty(self, outputs: Floats, hops: int) -> Floats:
        """A number for each of the card's answers. Novelty is each window's own, so a change of class is not new."""
        classes, novelty = len(self.card.labels), self.card.novelty
        return np.append(outputs[:classes], novelty.of(outputs, classes, hops)) if novelty else outputs

    def start(self, job: Callable[[], Floats]) -> Future[Floats]:
        """A thread inherits its starter's priority, so an upload must not start those that calls wait for."""
        if not hasattr(self._own, "threads"):
            self._own.threads = ThreadPoolExecutor(thread_name_prefix=f"model-{self.card.name}")
        return self._own.threads.submit(job)

    def result(self, mean_logits: Floats, hops: int) -> Result:
        seconds, probabilities = hops / HOPS_PER_SECOND, np.zeros(len(self._labels))
        classes = len(self.card.labels)
        shares = self.card.head.probabilities(mean_logits[:classes] * seconds, seconds)
        probabilities[self._places] = with_other(shares, mean_logits[classes]) if self.card.novelty else shares
        return result(self._labels, probabilities)


def with_other(shares: Floats, novelty: float | Floats) -> Floats:
    """The classes' probabilities, then that of `other`."""
    other = shares.max(axis=-1, keepdims=True) * np.exp(np.minimum(novelty, _SUREST_NOVELTY))
    return np.concatenate([shares, other], axis=-1) / (1 + other)


class CustomModels(NamedTuple):
    """Those that the settings name, as they were when they were read."""

    tracked: Sequence[CustomModel] = ()
    """They add or replace a result."""
    language: CustomModel | None = None

    @classmethod
    def load(cls, paths: Sequence[Path]) -> Self:
        folders: dict[str, Path] = {}
        for folder in paths:
            if (name := CustomCard.read(folder).name) in folders:
                raise ModelError(f"{folders[name]} and {folder} are both named `{name}`")
            if name in BUILT_IN_LABELS:
                log.info("%s replaces the built-in %s result", folder, name)
            folders[name] = folder
        models = {name: CustomModel.read(folder) for name, folder in folders.items()}
        return cls([model for name, model in models.items() if name != "language"], models.get("language"))

    @property
    def labels(self) -> dict[str, Sequence[str]]:
        return {model.card.name: model.card.answers for model in (*self.tracked, self.language) if model}
