"""Calibrates a group of logits against labelled speakers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from earmark.common.units import Floats
from earmark.datasets.manifest import Clip
from earmark.events import AGES, GENDERS
from earmark.models.calibration import Calibration, LogitScale

AGE_BALANCE = 0.3
"""Volunteers who record themselves are younger than callers."""


def gender_classes(clips: Sequence[Clip]) -> list[int | None]:
    """Children have none: boys and girls sound alike."""
    return [GENDERS.index(c.gender) if c.gender and c.age_class != AGES.index("child") else None for c in clips]


def label_weights(classes: Sequence[int | None], clips: Sequence[Clip], balance: float) -> Floats:
    """Each speaker counts once, and a row with no class not at all. With a `balance` of 1, each class counts once."""
    crops = Counter(clip.speaker for clip in clips)
    weights = np.array([(number is not None) / crops[c.speaker] for number, c in zip(classes, clips, strict=True)])
    truth = [number or 0 for number in classes]
    return weights / (np.bincount(truth, weights)[truth] + 1e-9) ** balance


def fit_head(
    logits: Floats, seconds: Floats, classes: Sequence[int | None], clips: Sequence[Clip], balance: float
) -> Calibration:
    known = [row for row, number in enumerate(classes) if number is not None]
    if not known:
        return Calibration()
    truth, weights = np.array([classes[row] for row in known]), label_weights(classes, clips, balance)[known]
    lengths = seconds[known, None].astype(float)
    sums = logits[known] * lengths

    def head(parameters: Floats) -> Calibration:
        limit, half_seconds = np.exp(parameters[:2])
        return Calibration(scale=LogitScale(limit=limit, half_seconds=half_seconds), bias=parameters[2:].tolist())

    def loss(parameters: Floats) -> float:
        likelihoods = head(parameters).probabilities(sums, lengths)[np.arange(len(truth)), truth]
        # A few hundred speakers are too few for unpenalised biases.
        return float(np.average(-np.log(likelihoods + 1e-3), weights=weights) + 0.02 * np.sum(parameters[2:] ** 2))

    bounds = [(-3, 3)] * (2 + logits.shape[1])
    return head(minimize(loss, np.zeros(len(bounds)), bounds=bounds).x)
