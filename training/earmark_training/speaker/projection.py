"""Linear discriminant analysis: the directions in which voices differ most, and one voice varies least."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from earmark.common.units import Floats
from earmark.evaluation.statistics import numbered
from earmark_training.speaker.examples import Example
from earmark_training.speaker.features import VIEWS, BackgroundModel, extract_features

_PIECE_HOPS = 18
_SIZES, _WEIGHTS = (224, 128), (1, 0.6)
"""Of each view in the embedding."""
_CORPUS_PENALTY = 5
"""What sets one corpus apart is its microphones and texts, and would make all of its speakers sound alike."""
_SHRINKAGE = 0.1


class Projection(NamedTuple):
    centre: Floats
    matrices: list[Floats]
    """One for each view."""

    def __call__(self, features: Floats) -> Floats:
        centred = features - self.centre
        return np.hstack([centred[:, view] @ matrix for view, matrix in zip(VIEWS, self.matrices, strict=True)])


def pieces(examples: Sequence[Example], background: BackgroundModel) -> tuple[Floats, list[Example]]:
    """The mean features of every two seconds or so, and the example that each is from."""
    rows, owners = [], []
    for example, (features, weights, _) in zip(examples, extract_features(examples, background), strict=True):
        for hops in np.array_split(np.arange(len(features)), max(1, round(len(features) / _PIECE_HOPS))):
            rows.append(weights[hops, 0] @ features[hops] / weights[hops].sum())
            owners.append(example)
    return np.array(rows), owners


def fit_projection(features: Floats, owners: Sequence[Example]) -> Projection:
    centre = features.mean(axis=0)
    voices = [(owner.speaker, owner.speed) for owner in owners]
    corpora = [(owner.peers.split()[0], owner.speed) for owner in owners]
    matrices = []
    for view, size, weight in zip(VIEWS, _SIZES, _WEIGHTS, strict=True):
        rows = features[:, view] - centre[view]
        total, of_voices, of_corpora = rows.T @ rows / len(rows), scatter(rows, voices), scatter(rows, corpora)
        nuisance = total - of_voices + _CORPUS_PENALTY * of_corpora
        nuisance += _SHRINKAGE * np.diag(np.diag(nuisance) + 1e-3 * np.median(np.diag(nuisance)))
        best = len(nuisance) - size, len(nuisance) - 1
        ratios, directions = scipy.linalg.eigh(of_voices - of_corpora, nuisance, subset_by_index=best)
        # A few directions, such as pitch, would otherwise swamp the cosine and make all women alike.
        matrix = directions * np.sqrt(np.maximum(ratios, 0)) / (1 + ratios) ** 0.7
        matrices.append((matrix * weight / np.sqrt(np.vdot(matrix, total @ matrix))).astype(np.float32))
    return Projection(centre, matrices)


def scatter(rows: Floats, classes: Sequence[Hashable]) -> Floats:
    """The covariance of the classes' means."""
    numbers = numbered(classes)
    members = scipy.sparse.csr_array((np.ones(len(rows), np.float32), (numbers, np.arange(len(rows)))))
    scaled = members @ rows / np.sqrt(np.bincount(numbers) * len(rows))[:, None]
    return scaled.T @ scaled
