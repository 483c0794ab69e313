"""From a graph's logits to calibrated predictions, and from predictions to metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import precision_recall_fscore_support

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.custom.model import WindowNetwork
from earmark.evaluation.statistics import balanced
from earmark.models.calibration import Calibration, LogitScale
from earmark_training.custom.examples import Examples, Numbers


class ClassFigures(NamedTuple):
    recordings: int
    answered: int
    right: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Predictions:
    """For some of the dataset's rows. One that got no answer has no probabilities, and counts as wrong."""

    rows: Numbers
    truth: Numbers
    probabilities: Floats
    """Of each class, then of `other` where that is no class."""

    @classmethod
    def together(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__))

    @property
    def predicted(self) -> Numbers:
        """-1 where there is no answer."""
        return np.where(self.probabilities.any(axis=1), self.probabilities.argmax(axis=1), -1)

    @property
    def accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(balanced(np.ones(len(self.truth)), self.truth) @ (self.predicted == self.truth))

    @property
    def classes(self) -> int:
        return self.probabilities.shape[1] - 1

    @property
    def by_class(self) -> list[ClassFigures]:
        counts = self.confusion
        shares = precision_recall_fscore_support(
            self.truth, self.predicted, labels=range(self.classes), zero_division=0
        )
        columns = counts.sum(axis=1), counts.sum(axis=0)[: self.classes], counts.diagonal(), *shares[:3]
        return [*map(ClassFigures._make, zip(*columns, strict=True))]

    @property
    def macro_f1(self) -> float:
        return float(np.mean([figures.f1 for figures in self.by_class if figures.recordings]))

    @property
    def confusion(self) -> Numbers:
        """`[truth, predicted]`, with last columns for `other` and for no answer."""
        counts = np.zeros((self.classes, self.classes + 2), int)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts


@dataclass(frozen=True)
class Logits:
    """A row for each window or, once pooled, for each recording."""

    values: Floats
    tails: Floats
    """What the graph gave after them."""
    hops: Numbers
    labels: Numbers
    recordings: Numbers

    @classmethod
    def of(cls, graph: bytes, examples: Examples, classes: int) -> Self:
        network = WindowNetwork(graph)
        outputs = [network(features.astype(np.float32)) for features in examples.features]
        values, tails = np.hsplit(np.array(outputs or np.zeros((0, classes))), [classes])
        return cls(values, tails, examples.hops, examples.labels, examples.recordings)

    @classmethod
    def together(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part.hops)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__dataclass_fields__))

    @property
    def accuracy(self) -> float:
        """Each class counts the same, and within it a row by its length."""
        return float(balanced(self.hops.astype(float), self.labels) @ (self.values.argmax(axis=1) == self.labels))

    def pooled(self) -> Self:
        """As a stream's `end` event pools them."""
        recordings, first, owner = np.unique(self.recordings, return_index=True, return_inverse=True)
        hops = np.bincount(owner, self.hops).astype(int)
        return type(self)(self.mean(self.values), self.mean(self.tails), hops, self.labels[first], recordings)

    def mean(self, columns: Floats) -> Floats:
        """Over each recording's windows."""
        recordings, owner = np.unique(self.recordings, return_inverse=True)
        sums = np.zeros((len(recordings), columns.shape[1]))
        np.add.at(sums, owner, columns * self.hops[:, None])
        return sums / np.bincount(owner, self.hops)[:, None]

    def predictions(self, head: Calibration, rows: Numbers, truth: Sequence[int]) -> Predictions:
        """For those rows, which are in order, whether they have windows or not. It never answers `other`."""
        pooled, probabilities = self.pooled(), np.zeros((len(rows), self.values.shape[1] + 1))
        seconds = pooled.hops[:, None] / HOPS_PER_SECOND
        probabilities[np.searchsorted(rows, pooled.recordings), :-1] = head.probabilities(
            pooled.values * seconds, seconds
        )
        return Predictions(rows, np.array(truth), probabilities)


def calibrate(windows: Logits) -> tuple[Calibration, float]:
    """The logits' scale, and the log loss that is left, over single windows and whole recordings alike."""
    recordings, classes = windows.pooled(), windows.values.shape[1]
    # As Platt did: a few recordings without a mistake do not prove that there will be none.
    smoothing = 1 / (len(recordings.labels) + 2)
    spread = float(windows.values.std(axis=1).mean()) + 1e-9

    def scale(parameters: Floats) -> LogitScale:
        return LogitScale(limit=np.exp(parameters[0]) / spread, half_seconds=np.exp(parameters[1]))

    def loss(parameters: Floats) -> float:
        total = 0.0
        for rows, sizes in ((windows, windows.hops), (recordings, np.ones(len(recordings.hops)))):
            scores = log_softmax(rows.values * scale(parameters).after(rows.hops[:, None] / HOPS_PER_SECOND), axis=1)
            targets = (1 - smoothing) * np.eye(classes)[rows.labels] + smoothing / classes
            total -= balanced(sizes.astype(float), rows.labels) @ (targets * scores).sum(axis=1) / 2
        return total

    best = minimize(loss, [0, -1], bounds=[(-3, 4), (-3, 1)])
    return Calibration(scale=scale(best.x)), float(best.fun)
