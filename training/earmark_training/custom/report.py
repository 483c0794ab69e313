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
from earmark_training.custom.contest import Outcome
from earmark_training.custom.examples import Hearing
from earmark_training.custom.listening import describe
from earmark_training.custom.pages import legend, plot
from earmark_training.custom.scoring import Answers
from earmark_training.custom.study import Study
from earmark_training.custom.takes import Take

_MOST_MISTAKES = 20


class Mistake(NamedTuple):
    take: Take
    said: str | None
    confidence: float
    chance_of_truth: float


@dataclass(frozen=True)
class Findings:
    card: CustomCard
    study: Study
    hearing: Hearing
    outcomes: Sequence[Outcome]
    """The chosen family's comes first."""
    answers: Answers
    """The finished model's, for the test part."""
    notes: Sequence[str]

    @cached_property
    def tested(self) -> list[Take]:
        return [self.study.takes[row] for row in self.study.rows("test")]

    @cached_property
    def accuracy(self) -> Figure:
        """Resampling cannot imagine mistakes that a few recordings happen to lack, so Wilson's interval widens it."""
        right = self.answers.said == self.answers.truth
        figure = share(right, [take.source for take in self.tested], self.answers.truth.tolist())
        wilson = binomtest(round(figure.value * len(right)), len(right)).proportion_ci(method="wilson")
        return figure.model_copy(update={"low": min(figure.low, wilson.low), "high": max(figure.high, wilson.high)})

    @property
    def thinly_tested(self) -> list[str]:
        sources = Counter(label for label, _ in {(take.label, take.source) for take in self.tested})
        return [label for label, count in sources.items() if count == 1]

    @property
    def summary(self) -> str:
        return (
            f"Test accuracy {self.accuracy.value:.1%} on {len(self.tested)} recordings, macro F1 "
            f"{self.answers.macro_f1:.1%}. On single windows {self.outcomes[0].grouped_accuracy:.1%}, where a random "
            f"split would have shown {self.outcomes[0].random_accuracy:.1%}."
        )

    @property
    def mistakes(self) -> list[Mistake]:
        """The most confident first."""
        rows = zip(self.tested, self.answers.truth, self.answers.said, self.answers.probabilities, strict=True)
        found = [
            Mistake(take, self.study.labels[said] if said >= 0 else None, odds.max(), odds[truth])
            for take, truth, said, odds in rows
            if said != truth
        ]
        return sorted(found, key=lambda mistake: mistake.chance_of_truth - mistake.confidence)

    def page(self) -> str:
        return render(
            "earmark_training.custom",
            "templates/training.html",
            findings=self,
            labels=self.study.labels,
            segmentation=describe(self.study.segmentation),
            counts=Counter((take.label, take.part) for take in self.study.takes),
            sources=Counter(label for label, _ in {(take.label, take.source) for take in self.study.takes}),
            tested_sources=len({take.source for take in self.tested}),
            most_mistakes=_MOST_MISTAKES,
            learning_curve=_learning_curve,
            precision_recall=_precision_recall,
        )


@plot(4.4, 2.6)
def _learning_curve(axes: Axes, outcome: Outcome) -> None:
    places, taught, watched = np.transpose(outcome.history or outcome.growth)
    axes.plot(places, taught, ".-", places, watched, ".-")
    legend(axes, ["training", "validation"])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if outcome.best_step:
        axes.axvline(outcome.best_step, color="grey", linestyle=":")
        axes.set(xlabel="Step (dotted: the one kept)", ylabel="Loss", ylim=(0, None))
    else:
        axes.set(xlabel="Recordings trained on", ylabel="Accuracy on windows", ylim=(0, 1.03), xlim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@plot(4.8, 2.6)
def _precision_recall(axes: Axes, answers: Answers, labels: Sequence[str]) -> None:
    tested = np.unique(answers.truth)
    for label in tested:
        precision, recall, _ = precision_recall_curve(answers.truth == label, answers.probabilities[:, label])
        axes.step(recall, precision, where="post", alpha=0.85)
    legend(axes, [labels[label] for label in tested])
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.03))
