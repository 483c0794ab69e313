"""The report on a trained model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_curve

from earmark.custom.card import CustomCard
from earmark.evaluation.findings import Figure
from earmark.evaluation.statistics import share
from earmark.reports.pages import render
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.examples import Preprocessing
from earmark_training.custom.model_selection import Outcome
from earmark_training.custom.plots import legend, plot
from earmark_training.custom.recordings import Recording
from earmark_training.custom.scoring import Predictions
from earmark_training.custom.segmentation import describe

_MOST_MISTAKES = 20


class Mistake(NamedTuple):
    recording: Recording
    predicted: str | None
    confidence: float
    chance_of_truth: float


@dataclass(frozen=True)
class Findings:
    card: CustomCard
    dataset: Dataset
    preprocessing: Preprocessing
    outcomes: Sequence[Outcome]
    """The chosen family's comes first."""
    predictions: Predictions
    """The finished model's, for the test split."""
    notes: Sequence[str]

    @cached_property
    def tested(self) -> list[Recording]:
        return [self.dataset.recordings[row] for row in self.dataset.rows("test")]

    @cached_property
    def accuracy(self) -> Figure:
        """Resampling cannot imagine mistakes that a few recordings happen to lack, so Wilson's interval widens it."""
        right = self.predictions.predicted == self.predictions.truth
        figure = share(right, [recording.source for recording in self.tested], self.predictions.truth.tolist())
        wilson = binomtest(round(figure.value * len(right)), len(right)).proportion_ci(method="wilson")
        return figure.model_copy(update={"low": min(figure.low, wilson.low), "high": max(figure.high, wilson.high)})

    @property
    def thinly_tested(self) -> list[str]:
        sources = Counter(label for label, _ in {(recording.label, recording.source) for recording in self.tested})
        return [label for label, count in sources.items() if count == 1]

    @property
    def summary(self) -> str:
        chosen = self.outcomes[0]
        return (
            f"Test accuracy {self.accuracy.value:.1%} on {len(self.tested)} recordings, macro F1 "
            f"{self.predictions.macro_f1:.1%}. On single windows {chosen.grouped_accuracy:.1%}, where a random "
            f"split would have shown {chosen.random_accuracy:.1%}."
        )

    @property
    def mistakes(self) -> list[Mistake]:
        """The most confident first."""
        rows = zip(
            self.tested, self.predictions.truth, self.predictions.predicted, self.predictions.probabilities, strict=True
        )
        found = [
            Mistake(recording, self.dataset.labels[predicted] if predicted >= 0 else None, odds.max(), odds[truth])
            for recording, truth, predicted, odds in rows
            if predicted != truth
        ]
        return sorted(found, key=lambda mistake: mistake.chance_of_truth - mistake.confidence)

    def page(self) -> str:
        return render(
            "earmark_training.custom",
            "templates/training.html",
            findings=self,
            unusable=self.dataset.unusable,
            labels=self.dataset.labels,
            segmentation=describe(self.dataset.segmentation),
            counts=Counter((recording.label, recording.split) for recording in self.dataset.recordings),
            sources=Counter(
                label for label, _ in {(recording.label, recording.source) for recording in self.dataset.recordings}
            ),
            tested_sources=len({recording.source for recording in self.tested}),
            most_mistakes=_MOST_MISTAKES,
            learning_curve=_learning_curve,
            precision_recall=_precision_recall,
        )


@plot(4.4, 2.6)
def _learning_curve(axes: Axes, outcome: Outcome) -> None:
    places, train, validation = np.transpose(outcome.history or outcome.learning_curve)
    axes.plot(places, train, ".-", places, validation, ".-")
    legend(axes, ["training", "validation"])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if outcome.best_step:
        axes.axvline(outcome.best_step, color="grey", linestyle=":")
        axes.set(xlabel="Step (dotted: the one kept)", ylabel="Loss", ylim=(0, None))
    else:
        axes.set(xlabel="Recordings trained on", ylabel="Accuracy on windows", ylim=(0, 1.03), xlim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@plot(4.8, 2.6)
def _precision_recall(axes: Axes, predictions: Predictions, labels: Sequence[str]) -> None:
    tested = np.unique(predictions.truth)
    for label in tested:
        precision, recall, _ = precision_recall_curve(predictions.truth == label, predictions.probabilities[:, label])
        axes.step(recall, precision, where="post", alpha=0.85)
    legend(axes, [labels[label] for label in tested])
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.03))
