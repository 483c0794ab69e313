"""Joins the parts into one ONNX graph."""

from earmark.common.units import HOPS_PER_SECOND
from earmark.models.graph_builder import Graph
from earmark_training.speaker.projection import Projection
from earmark_training.speaker.summary import VIEWS, Acoustics, add_summary
from earmark_training.speaker.trunk import add_trunk, compact


def export(acoustics: Acoustics, projection: Projection) -> bytes:
    """`samples` and `state` in; `evidence` and `next_state` out."""
    graph = Graph()
    op = graph.op
    summary = add_summary(graph, add_trunk(graph), acoustics)
    centred = op("Mul", op("Sub", summary.features, projection.centre), summary.weight)
    views = graph.ops(len(VIEWS), "Split", centred, [len(matrix) for matrix in projection.matrices], axis=1)
    parts = [op("MatMul", v, compact(graph, matrix)) for v, matrix in zip(views, projection.matrices, strict=True)]
    ones = op("Expand", 1.0, op("Shape", summary.weight))
    evidence = op("Div", op("Concat", ones, summary.narrowband, *parts, axis=1), float(HOPS_PER_SECOND))
    graph.output("evidence", evidence, ["streams", 2 + sum(matrix.shape[1] for matrix in projection.matrices)])
    return graph.serialise()
