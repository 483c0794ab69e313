"""A linear head for gender and age on Whisper's early layers.

There are more channels than speakers. So ridge regression first finds three directions (sex, childhood and an
adult's years), and the classes are then read from those alone, as they come out for held-out speakers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from earmark.common.units import Floats
from earmark.events import AGES, GENDERS
from earmark.language.whisper.adapter import TRAITS_BIAS, TRAITS_CENTRE, TRAITS_MATRIX
from earmark.models.calibration import Calibration, softmax
from earmark_training.calibration import AGE_BALANCE, fit_head, gender_classes, label_weights
from earmark_training.language.scoring import WindowScores

_FOLDS = 4
_FULL_WEIGHT_SECONDS = 3
_CHILD_YEARS, _ADULT_YEARS = 13, 18


class _Direction(NamedTuple):
    vector: Floats
    offset: float
    out_of_fold: Floats
    """Each row's place along it, by a regression fitted without the row's speaker."""


def fit_traits(scored: WindowScores) -> tuple[dict[str, Floats], dict[str, Calibration]]:
    """The head's tensors and its calibration; nothing unless every gender and age has several speakers."""
    clips = scored.clips
    genders, ages = gender_classes(clips), [clip.age_class for clip in clips]
    for classes, names in ((genders, GENDERS), (ages, AGES)):
        known = {(clip.speaker, number) for clip, number in zip(clips, classes, strict=True)}
        if any(sum(number == wanted for _, number in known) < _FOLDS for wanted in range(len(names))):
            return {}, {}

    centre, spread = scored.embeddings.mean(axis=0), scored.embeddings.std(axis=0) + 1e-3
    embeddings, years = (scored.embeddings - centre) / spread, np.array([clip.age for clip in clips], float)
    childhood = np.select([years < _CHILD_YEARS, years >= _ADULT_YEARS], [1, 0], np.nan)
    sex = _direction(scored, embeddings, np.array(genders, float), 5000, balanced=True)
    youth = _direction(scored, embeddings, childhood, 1000, balanced=True)
    maturity = _direction(scored, embeddings, np.where(years >= _CHILD_YEARS, years / 10, np.nan), 3000, balanced=False)

    # Ages are ordered, so the older a class, the more it gains from maturity. Youth speaks for children alone.
    ranks, is_child = np.arange(len(AGES)).clip(1) - 2, np.arange(len(AGES)) == 0
    matrices, biases, heads = [], [], {}
    for name, classes, directions, patterns, balance in (
        ("gender", genders, [sex], [[-0.5, 0.5]], 1),
        ("age", ages, [youth, maturity], [is_child, ranks], AGE_BALANCE),
    ):
        vectors, offsets, out_of_fold = (np.array(part).T for part in zip(*directions, strict=True))
        slopes, intercepts = _classes(out_of_fold, np.array(patterns), classes, label_weights(classes, clips, balance))
        matrices.append(vectors @ slopes / spread[:, None])
        biases.append(offsets @ slopes + intercepts)
        heads[name] = fit_head(out_of_fold @ slopes + intercepts, scored.seconds, classes, clips, balance)
    return {TRAITS_CENTRE: centre, TRAITS_MATRIX: np.hstack(matrices), TRAITS_BIAS: np.hstack(biases)}, heads


def _direction(
    scored: WindowScores, embeddings: Floats, targets: Floats, penalty: float, *, balanced: bool
) -> _Direction:
    known = ~np.isnan(targets)
    weights = np.minimum(scored.seconds, _FULL_WEIGHT_SECONDS)
    if balanced:
        weights = weights / np.where(targets == 1, (targets == 1).sum(), (targets == 0).sum())
    weights = weights / weights[known].mean()

    def regress(rows: np.ndarray) -> Ridge:
        rows = rows[known[rows]]
        return Ridge(penalty).fit(embeddings[rows], targets[rows], weights[rows])

    out_of_fold = np.zeros(len(embeddings))
    for train, rest in GroupKFold(_FOLDS).split(embeddings, groups=[clip.speaker for clip in scored.clips]):
        out_of_fold[rest] = regress(train).predict(embeddings[rest])
    whole = regress(np.arange(len(embeddings)))
    return _Direction(whole.coef_, whole.intercept_, out_of_fold)


def _classes(places: Floats, patterns: Floats, classes: Sequence[int | None], weights: Floats) -> tuple[Floats, Floats]:
    """Each class's slopes and intercept. A direction's slopes are a multiple of its pattern."""
    truth = np.array([number or 0 for number in classes])

    def unpack(parameters: Floats) -> tuple[Floats, Floats]:
        return parameters[: len(patterns), None] * patterns, parameters[len(patterns) :]

    def loss(parameters: Floats) -> float:
        slopes, intercepts = unpack(parameters)
        likelihoods = softmax(places @ slopes + intercepts)[np.arange(len(truth)), truth]
        return float(np.average(-np.log(likelihoods + 1e-3), weights=weights) + 1e-5 * parameters @ parameters)

    return unpack(minimize(loss, np.zeros(sum(patterns.shape))).x)
