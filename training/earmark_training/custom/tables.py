"""The CSV files beside a trained model."""

from collections.abc import Iterable, Iterator, Sequence

from earmark.common.spreadsheet import csv_header, csv_line
from earmark.common.units import HOPS_PER_SECOND
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.findings import Findings
from earmark_training.custom.recordings import Recording


def split_table(dataset: Dataset) -> bytes:
    fold_of = {row: number for number, fold in enumerate(dataset.folds, 1) for row in fold.tolist()}
    rows = (
        (str(one.path), one.label, one.group, one.split, *_stretch(one), fold_of.get(row))
        for row, one in enumerate(dataset.recordings)
    )
    return as_csv(("path", "label", "group", "split", "start", "seconds", "fold"), rows)


def predictions_table(findings: Findings) -> bytes:
    """The written model's answers on the test part, and those of its family's other fits on what they held out."""
    winner, answers = findings.winner, [*dict.fromkeys(findings.answers)]

    def rows() -> Iterator[tuple[object, ...]]:
        for part, predictions in (("test", winner.trial.predictions), ("validation", winner.outcome.validation)):
            columns = (
                findings.recordings(predictions),
                predictions.predicted,
                predictions.probabilities.round(4).tolist(),
            )
            for one, predicted, shares in zip(*columns, strict=True):
                answer = findings.answers[predicted] if predicted >= 0 else None
                yield str(one.path), *_stretch(one), part, one.label, answer, *shares[: len(answers)]

    return as_csv(("path", "start", "seconds", "part", "label", "answer", *(f"p({one})" for one in answers)), rows())


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    return "".join([csv_header(*header), *(csv_line(*row) for row in rows)]).encode()


def _stretch(recording: Recording) -> tuple[float, float]:
    return recording.first_hop / HOPS_PER_SECOND, round(recording.seconds, 2)
