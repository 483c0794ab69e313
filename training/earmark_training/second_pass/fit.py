"""Two linear discriminant analyses, and then a logistic regression on speakers whom no model has learnt from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg
from sklearn.linear_model import LogisticRegression

from earmark.common.units import Floats
from earmark.errors import EarmarkError
from earmark.speakers.diarization.clustering import Clustering
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.second_pass.counting import Talk, steps
from earmark.speakers.second_pass.model import SecondPassCard, SecondPassModel
from earmark_training.diarization.fit import fit_features, play, scatters
from earmark_training.second_pass.examples import Heard, Window
from earmark_training.speaker.projection import scatter

_EMBEDDING_SIZE, _FEATURES = 128, 64
_CORPUS_PENALTY, _SHRINKAGE = 3, 0.5
_SECONDS_WEIGHT = 0.25
"""Of the variation between one voice's single seconds, beside that between its windows."""
_ROUNDS = 2
"""The regression chooses which pairs are merged, and so which it is fitted on next."""


def fit_projections(
    card: SecondPassCard, first_pass: DiarizationModel, windows: Sequence[Window], talks: Sequence[Heard]
) -> SecondPassModel:
    rows = np.array([window.statistics for window in windows], np.float32)
    rows -= (centre := rows.mean(axis=0))
    of_voices, of_corpora = (scatter(rows, [getattr(one.clip, key) for one in windows]) for key in ("speaker", "set"))
    of_seconds, *_ = scatters((talk.statistics, talk.example.truth) for talk in talks)
    nuisance = rows.T @ rows / len(rows) - of_voices + _CORPUS_PENALTY * of_corpora + _SECONDS_WEIGHT * of_seconds
    nuisance += _SHRINKAGE * np.diag(np.diag(nuisance))
    best = len(nuisance) - _EMBEDDING_SIZE, len(nuisance) - 1
    _, projection = scipy.linalg.eigh(of_voices - of_corpora, nuisance, subset_by_index=best)

    model = SecondPassModel(card, centre, projection.astype(np.float32), first_pass)
    both = ((np.hstack([example.outputs, model.embed(own)]), example.truth) for example, own in talks)
    return replace(model, hmm=fit_features(first_pass.card, both, _FEATURES))


def fit_counting(model: SecondPassModel, first_pass: DiarizationModel, heard: Sequence[Heard]) -> SecondPassModel:
    talks = [labelled_talk(model, first_pass, one) for one in heard]
    for _ in range(_ROUNDS):
        comparisons, is_same = [], []
        for talk, spoken in talks:
            for step in steps(model, talk):
                one, other = (spoken[step.states == state].sum(axis=0) for state in step.pair)
                comparisons.append(step.comparisons)
                is_same.append(one.argmax() == other.argmax() or not (one.any() and other.any()))
        if len({*is_same}) < 2:
            raise EarmarkError("counting needs held-out speakers of one set and language, each with 8 s of speech")
        regression = LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky")
        (weights,) = regression.fit([[*row.values()] for row in comparisons], is_same).coef_.round(3).tolist()
        same_voice = dict(zip(comparisons[0], weights, strict=True))
        model = replace(model, card=model.card.model_copy(update={"same_voice": same_voice}))
    return model


def labelled_talk(model: SecondPassModel, first_pass: DiarizationModel, heard: Heard) -> tuple[Talk, Floats]:
    """And `[blocks, voices]`: for how many hops each true voice talks alone."""
    clustering, truth = Clustering(first_pass, "speaker", ("speaker", first_pass.merging)), heard.example.truth
    list(play(heard.example, clustering))
    blocks = clustering.last_blocks()
    spoken = [np.bincount(truth[block.start :][: block.hops] + 1, minlength=truth.max() + 2)[1:] for block in blocks]
    return Talk.of(model, blocks, "speaker", model.embed(heard.statistics[blocks[0].start :])), np.array(spoken)
