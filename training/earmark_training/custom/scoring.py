"""From a graph's logits to calibrated predictions, and from predictions to metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import f1_score

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.custom.model import WindowNetwork
from earmark.evaluation.statistics import balanced
from earmark.models.calibration import Calibration, LogitScale
from earmark_training.custom.examples import Examples, Numbers


@dataclass(frozen=True)
class Predictions:
    """A row for each recording. One that got no answer has no probabilities, and counts as wrong."""

    truth: Numbers
    probabilities: Floats

    @property
    def predicted(self) -> Numbers:
        """-1 where there is no answer."""
        return np.where(self.probabilities.any(axis=1), self.probabilities.argmax(axis=1), -1)

    @property
    def accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(balanced(np.ones(len(self.truth)), self.truth) @ (self.predicted == self.truth))

    @property
    def macro_f1(self) -> float:
        return float(
            f1_score(self.truth, self.predicted, labels=np.unique(self.truth), average="macro", zero_division=0)
        )

    @property
    def confusion(self) -> Numbers:
        """`[truth, predicted]`, with a last column for no answer."""
        counts = np.zeros((classes := self.probabilities.shape[1], classes + 1), int)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts


@dataclass(frozen=True)
class Logits:
    """A row for each window or, once pooled, for each recording."""

    values: Floats
    hops: Numbers
    labels: Numbers
    recordings: Numbers

    @classmethod
    def of(cls, graph: bytes, examples: Examples) -> Self:
        network = WindowNetwork(graph)
        values = np.array([network(features.astype(np.float32)) for features in examples.features])
        return cls(values, examples.hops, examples.labels, examples.recordings)

    @property
    def accuracy(self) -> float:
        """Each class counts the same, and within it a row by its length."""
        return float(balanced(self.hops.astype(float), self.labels) @ (self.values.argmax(axis=1) == self.labels))

    def pooled(self) -> Self:
        """As a stream's `end` event pools them."""
        recordings, first, owner = np.unique(self.recordings, return_index=True, return_inverse=True)
        sums, hops = np.zeros((len(recordings), self.values.shape[1])), np.bincount(owner, self.hops).astype(int)
        np.add.at(sums, owner, self.values * self.hops[:, None])
        return type(self)(sums / hops[:, None], hops, self.labels[first], recordings)

    def predictions(self, head: Calibration, recordings: Numbers, truth: Sequence[int]) -> Predictions:
        """For those recordings, in order, whether they have windows or not."""
        pooled, probabilities = self.pooled(), np.zeros((len(recordings), self.values.shape[1]))
        seconds = pooled.hops[:, None] / HOPS_PER_SECOND
        probabilities[np.searchsorted(recordings, pooled.recordings)] = head.probabilities(
            pooled.values * seconds, seconds
        )
        return Predictions(np.array(truth), probabilities)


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
