"""The window under way, and how each kind of network scores it, on the model's own threads."""

from concurrent.futures import Future
from functools import partial
from typing import TypeAlias

import numpy as np

from earmark.common.units import Floats
from earmark.custom.features import frames
from earmark.custom.model import CustomModel


class WholeWindow:
    """Is scored afresh each time."""

    delay = 3
    """Hops until a score is used. Being fixed, it keeps the results independent of the worker's pace."""

    def __init__(self, model: CustomModel) -> None:
        self._model = model
        self._hops: list[Floats] = []

    def __len__(self) -> int:
        return len(self._hops)

    def add(self, hop: Floats) -> None:
        self._hops.append(hop)

    def has_grown_since(self, length: int) -> bool:
        return len(self) >= max(5, 2 * length)

    def logits(self) -> Future[Floats]:
        return self._model.start(partial(self._model.logits, np.concatenate(self._hops)))


class RecurrentWindow:
    """Carries the network's state from hop to hop, and so has a new score after each."""

    delay = 1

    def __init__(self, model: CustomModel) -> None:
        self._model = model
        self._state: Floats | None = None
        self._previous: Floats | None = None
        self._sum: Floats = np.zeros(len(model.card.labels))
        self._length = 0
        self._latest: Future[Floats] | None = None

    def __len__(self) -> int:
        return self._length

    def add(self, hop: Floats) -> None:
        self._length += 1
        self._latest = self._model.start(partial(self._step, self._latest, hop, self._length))

    def has_grown_since(self, length: int) -> bool:
        return len(self) > max(3, length)

    def logits(self) -> Future[Floats]:
        assert self._latest
        return self._latest

    def _step(self, before: Future[Floats] | None, hop: Floats, length: int) -> Floats:
        if before:
            before.result()  # Jobs start in order, so it has a thread already.
        features = frames(hop, self._model.card.segmentation.rate, self._previous)
        logits, self._state = self._model.network.step(features, self._state)
        self._previous, self._sum = hop, self._sum + logits
        return self._model.with_novelty(self._sum / length, length)


Window: TypeAlias = WholeWindow | RecurrentWindow


def new_window(model: CustomModel) -> Window:
    return RecurrentWindow(model) if model.network.is_recurrent else WholeWindow(model)
