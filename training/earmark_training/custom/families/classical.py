"""scikit-learn's models, on one row of features a window, and each as a graph that gives the same scores."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from earmark.common.units import Floats
from earmark.models.graph_builder import Graph, Value
from earmark_training.custom.examples import Numbers
from earmark_training.custom.families.task import Fitted, TrainingTask

_RIDGE = 0.5
_NEIGHBOURS = 9
_TREES, _DEPTH = 150, 20
STRAY_VOTES = 0.02
"""Given to every class, so that a class without votes is unlikely and not impossible."""


def linear(task: TrainingTask) -> Fitted:
    """With more features than examples, least squares is quicker than logistic regression and no worse."""

    def fit(graph: Graph, row: Value, rows: Floats, labels: Numbers, weights: Floats) -> Value:
        model = Ridge(_RIDGE).fit(rows, np.eye(task.classes, dtype=np.float32)[labels], weights)
        return graph.op("Gemm", row, model.coef_, model.intercept_, transB=1)

    return _on_scaled_rows(task, fit)


def svm(task: TrainingTask) -> Fitted:
    """Each class against the rest."""

    def fit(graph: Graph, row: Value, rows: Floats, labels: Numbers, weights: Floats) -> Value:
        machines = [SVC(C=10, gamma=0.5).fit(rows, labels == label, weights) for label in range(task.classes)]
        return svm_scores(graph, row, machines, rows)

    return _on_scaled_rows(task, fit)


def knn(task: TrainingTask) -> Fitted:
    def fit(graph: Graph, row: Value, rows: Floats, labels: Numbers, _: Floats) -> Value:
        model = KNeighborsClassifier(min(_NEIGHBOURS, len(rows)), weights="distance").fit(rows, labels)
        # A common class wins more votes merely by being common.
        votes = graph.op("Div", knn_votes(graph, row, model, rows, labels), np.bincount(labels).astype(np.float32))
        return _as_logits(graph, votes)

    return _on_scaled_rows(task, fit)


def forest(task: TrainingTask) -> Fitted:
    def fit(graph: Graph, row: Value, rows: Floats, labels: Numbers, weights: Floats) -> Value:
        model = RandomForestClassifier(_TREES, max_depth=_DEPTH, min_samples_leaf=2, random_state=task.seed)
        return _as_logits(graph, forest_votes(graph, row, model.fit(rows, labels, weights)))

    return _on_scaled_rows(task, fit)


def svm_scores(graph: Graph, row: Value, machines: list[SVC], rows: Floats) -> Value:
    """The machines share their support vectors' kernel."""
    coefficients = np.zeros((len(rows), len(machines)))
    for column, machine in enumerate(machines):
        coefficients[machine.support_, column] = machine.dual_coef_[0]
    used = coefficients.any(axis=1)
    kernel = graph.op("Exp", graph.op("Mul", _squared_distances(graph, row, rows[used]), -machines[0].gamma))
    return graph.op("Gemm", kernel, coefficients[used], [machine.intercept_[0] for machine in machines])


def knn_votes(graph: Graph, row: Value, model: KNeighborsClassifier, rows: Floats, labels: Numbers) -> Value:
    op = graph.op
    squares, nearest = graph.ops(2, "TopK", _squared_distances(graph, row, rows), [model.n_neighbors], largest=0)
    one_hot = op("Gather", np.eye(len(model.classes_)), op("Gather", labels, op("Squeeze", nearest, [0])))
    return op("MatMul", op("Reciprocal", op("Sqrt", op("Max", squares, 1e-9))), one_hot)


def forest_votes(graph: Graph, row: Value, model: RandomForestClassifier) -> Value:
    """All the trees go down a level at a time. A leaf is its own child."""
    op, trees = graph.op, [estimator.tree_ for estimator in model.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])

    def children(side: str) -> Value:
        own = (np.where(t.feature < 0, np.arange(t.node_count), getattr(t, side)) for t in trees)
        return graph.constant(np.concatenate([nodes + root for nodes, root in zip(own, roots, strict=True)], dtype="i"))

    left, right = children("children_left"), children("children_right")
    feature_of = graph.constant(np.concatenate([tree.feature.clip(0) for tree in trees], dtype="i"))
    limits = graph.constant(np.concatenate([tree.threshold for tree in trees]))
    values, nodes = op("Squeeze", row, [0]), graph.constant(roots)
    for _ in range(max(tree.max_depth for tree in trees)):
        goes_left = op(
            "LessOrEqual", op("Gather", values, op("Gather", feature_of, nodes)), op("Gather", limits, nodes)
        )
        nodes = op("Where", goes_left, op("Gather", left, nodes), op("Gather", right, nodes))
    shares = np.concatenate([tree.value[:, 0] for tree in trees], dtype=np.float16)
    return op("ReduceMean", op("Cast", op("Gather", shares, nodes), to=TensorProto.FLOAT), [0])


def _on_scaled_rows(task: TrainingTask, fit: Callable[..., Value]) -> Fitted:
    """Rows are scaled to a length of about 1, so one kernel width or penalty suits any number of features."""
    graph, train, (mean, deviation) = Graph(), task.train, task.scaling()
    deviation = deviation * np.float32(len(mean) ** 0.5)
    row = graph.op("Div", graph.op("Sub", graph.input("features", [1, len(mean)]), mean), deviation)
    weights = (train.weights * len(train)).astype(np.float32)
    scores = fit(graph, row, (train.matrix() - mean) / deviation, train.labels, weights)
    graph.output("logits", graph.op("Squeeze", scores, [0]), [task.classes])
    return Fitted(graph.serialise())


def _squared_distances(graph: Graph, row: Value, rows: Floats) -> Value:
    return graph.op("Transpose", graph.op("ReduceSumSquare", graph.op("Sub", rows, row), [1]))


def _as_logits(graph: Graph, votes: Value) -> Value:
    return graph.op("Log", graph.op("Add", graph.op("Div", votes, graph.op("ReduceSum", votes)), STRAY_VOTES))
