"""How recordings lie in the space of their statistics: principal components, discriminants and clusters."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import scale

from earmark.common.units import Floats
from earmark_training.custom.examples import Numbers
from earmark_training.custom.splits import hold_out

_COMPONENTS, _MOST_CLUSTERS = 20, 8


class Clustering(NamedTuple):
    method: str
    k: int
    clusters: Numbers
    silhouette: float
    purity: float | None
    """The share of the labelled recordings that have their cluster's commonest label."""


class Discriminants(NamedTuple):
    """Of recordings whose sources it was not fitted on: with this many features, it could part any that it was."""

    points: Floats
    labels: list[str]
    accuracy: float


class FeatureSpace:
    def __init__(self, rows: Floats, labels: Sequence[str | None], sources: Sequence[str], seed: int) -> None:
        analysis = PCA(min(_COMPONENTS, len(rows) - 1), svd_solver="full")
        self.components: Floats = analysis.fit_transform(scale(rows))
        self.explained: Floats = analysis.explained_variance_ratio_
        self._known = np.flatnonzero([label is not None for label in labels])
        self._labels = np.array(labels)[self._known].astype(str)
        self.classes = len(set(self._labels))
        counts = sorted({*range(2, _MOST_CLUSTERS + 1), self.classes} & set(range(2, len(rows))))
        self.clusterings = [
            self._clustering(method, count, algorithm.fit_predict(self.components))
            for count in counts
            for method, algorithm in (
                ("K-means", KMeans(count, n_init=5, random_state=seed)),
                ("Agglomerative", AgglomerativeClustering(count)),
            )
        ]
        like_classes = [one for one in self.clusterings if one.k == self.classes]
        self.best = max(like_classes or self.clusterings, key=lambda one: one.silhouette)
        """With as many clusters as there are classes, if there are any."""
        self.discriminants = self._discriminants([sources[row] for row in self._known.tolist()], seed)

    @property
    def members(self) -> list[Numbers]:
        """The rows of each of the best clusters, the most typical first."""
        found = [np.flatnonzero(self.best.clusters == number) for number in np.unique(self.best.clusters)]
        offsets = [self.components[rows] - self.components[rows].mean(axis=0) for rows in found]
        return [rows[np.argsort(np.linalg.norm(own, axis=1))] for rows, own in zip(found, offsets, strict=True)]

    def _clustering(self, method: str, count: int, clusters: Numbers) -> Clustering:
        purity = None
        if self.classes > 1:
            purity = contingency_matrix(self._labels, clusters[self._known]).max(axis=0).sum() / len(self._known)
        return Clustering(method, count, clusters, silhouette_score(self.components, clusters), purity)

    def _discriminants(self, sources: Sequence[str], seed: int) -> Discriminants | None:
        labels, rows = self._labels, self.components[self._known]
        held = np.array(hold_out(labels.tolist(), sources, 0.5, np.random.default_rng(seed)), bool)
        if self.classes < 2 or not held.any() or min(Counter(labels[~held]).values()) < 2:
            return None
        model = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.2).fit(rows[~held], labels[~held])
        # Two classes have one discriminant, so the first principal component spreads the points out.
        points = np.column_stack([model.transform(rows[held]), rows[held, 0]])
        return Discriminants(points, labels[held].tolist(), model.score(rows[held], labels[held]))
