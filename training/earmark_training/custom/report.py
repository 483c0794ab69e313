"""The report on a trained model."""

import base64
import io
import wave
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import precision_recall_curve

from earmark.reports.pages import render
from earmark_training.custom.findings import Findings
from earmark_training.custom.model_selection import Outcome
from earmark_training.custom.plots import SHOWN_HOPS, legend, plot, spectrogram
from earmark_training.custom.recordings import Recording
from earmark_training.custom.scoring import Predictions
from earmark_training.custom.segmentation import describe

_MOST_MISTAKES = 12


def page(findings: Findings, *, with_audio: bool) -> str:
    dataset = findings.dataset
    return render(
        "earmark_training.custom",
        "templates/training.html",
        findings=findings,
        dataset=dataset,
        unusable=dataset.unusable,
        labels=dataset.labels,
        segmentation=describe(dataset.segmentation),
        counts=Counter((recording.label, recording.split) for recording in dataset.recordings),
        sources=Counter(
            label for label, _ in {(recording.label, recording.source) for recording in dataset.recordings}
        ),
        most_mistakes=_MOST_MISTAKES,
        learning_curve=_learning_curve,
        precision_recall=_precision_recall,
        spectrogram=spectrogram,
        sound=_sound if with_audio else None,
    )


def _sound(recording: Recording, rate: int) -> str:
    """What its spectrogram shows, as a data URL."""
    samples = recording.read(rate)[:SHOWN_HOPS].clip(-1, 1)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes((samples * (2**15 - 1)).astype("<i2").tobytes())
    return f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"


@plot(4.4, 2.6)
def _learning_curve(axes: Axes, outcome: Outcome) -> None:
    places, train, validation = np.transpose(outcome.history or outcome.learning_curve)
    axes.plot(places, train, ".-", places, validation, ".-")
    legend(axes, ["training", "validation"])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if outcome.stop_at:
        axes.axvline(outcome.stop_at, color="grey", linestyle=":")
        axes.set(xlabel="Step (dotted: where the kept model stopped)", ylabel="Loss", ylim=(0, None))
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
