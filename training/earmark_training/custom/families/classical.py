"""scikit-learn's models, on one row of features a window, and each as a graph that gives the same scores."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from earmark.common.units import Floats
from earmark.models.graph_builder import Graph, Value
from earmark_training.custom.examples import Numbers
from earmark_training.custom.families.distance import log_distance
from earmark_training.custom.families.task import Fitted, TrainingTask

_RIDGE = 0.5
_NEIGHBOURS = 9
_TREES, _DEPTH = 150, 20
STRAY_VOTES = 0.02
"""Given to every class, so that a class without votes is unlikely and not impossible."""


def linear(task: TrainingTask, emphasis: Sequence[float] = (1,)) -> Fitted:
    """`emphasis` is the weight of each of so many equal parts of the features."""
    return _on_scaled_rows(task, ridge, emphasis)


def ridge(graph: Graph, row: Value, rows: Floats, labels: Numbers, weights: Floats) -> Value:
    """With more features than examples, least squares is quicker than logistic regression and no worse."""
    model = Ridge(_RIDGE).fit(rows, np.eye(labels.max() + 1, dtype=np.float32)[labels], weights)
    return graph.op("Gemm", row, model.coef_, model.intercept_, transB=1)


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


def scaled_scores(
    graph: Graph, features: Value, task: TrainingTask, fit: Callable[..., Value], emphasis: Sequence[float] = (1,)
) -> list[Value]:
    """The scores, and any distance. Rows get a length of about 1, so one penalty suits any number of features."""
    train, (mean, deviation) = task.train, task.scaling()
    shares = np.repeat(emphasis, len(mean) // len(emphasis))
    deviation = (deviation * np.sqrt(shares.sum() / shares)).astype(np.float32)
    row, rows = graph.op("Div", graph.op("Sub", features, mean), deviation), (train.matrix() - mean) / deviation
    scores = fit(graph, row, rows, train.labels, (train.weights * len(train)).astype(np.float32))
    return [scores, log_distance(graph, row, rows, train.sources, task.seed)] if task.tail == "distance" else [scores]


def finished(graph: Graph, parts: Sequence[Value]) -> Fitted:
    graph.output("logits", graph.op("Squeeze", graph.op("Concat", *parts, axis=1), [0]), ["outputs"])
    return Fitted(graph.serialise())


def _on_scaled_rows(task: TrainingTask, fit: Callable[..., Value], emphasis: Sequence[float] = (1,)) -> Fitted:
    features = (graph := Graph()).input("features", task.train.features[0].shape)
    return finished(graph, scaled_scores(graph, features, task, fit, emphasis))


def _squared_distances(graph: Graph, row: Value, rows: Floats) -> Value:
    return graph.op("Transpose", graph.op("ReduceSumSquare", graph.op("Sub", rows, row), [1]))


def _as_logits(graph: Graph, votes: Value) -> Value:
    return graph.op("Log", graph.op("Add", graph.op("Div", votes, graph.op("ReduceSum", votes)), STRAY_VOTES))
