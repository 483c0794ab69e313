"""How far a row of features is from the training rows, for their density there, as in the local outlier factor."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from earmark.common.units import Floats
from earmark.models.graph_builder import Graph, Value
from earmark_training.custom.examples import Numbers

_COMPONENTS, _MOST_ROWS, _NEIGHBOURS = 64, 2000, 3
_LEAST = 1e-6


def log_distance(graph: Graph, row: Value, rows: Floats, sources: Numbers, seed: int) -> Value:
    """`[1, 1]`. To keep the model small, a row is its principal components and the length of the rest."""
    chosen = np.random.default_rng(seed).permutation(len(rows))[:_MOST_ROWS]
    rows, sources, op = rows[chosen], sources[chosen], graph.op
    axes = randomized_svd(rows, min(_COMPONENTS, len(rows) // 4 + 1), n_iter=2, random_state=seed)[2].T
    points, lengths = rows @ axes, np.square(rows).sum(axis=1)
    between = lengths[:, None] + lengths - 2 * points @ points.T
    # A row's copies, and its own source's other rows, say nothing of how far a new source would be.
    between[sources[:, None] == sources] = between.max()
    usual = np.sort(between, axis=1)[:, :_NEIGHBOURS].mean(axis=1) + np.float32(_LEAST)
    products = op("MatMul", op("MatMul", row, axes), 2 * points.T)
    squares = op("Sub", op("Add", op("ReduceSumSquare", row, [1]), lengths), products)
    return op("Log", op("Max", op("ReduceMin", op("Div", squares, usual), [1]), _LEAST))
