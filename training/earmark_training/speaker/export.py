"""Joins the parts into one ONNX graph."""

from earmark.common.units import HOPS_PER_SECOND
from earmark.models.graph_builder import Graph
from earmark_training.speaker.backbone import add_backbone, compact
from earmark_training.speaker.features import VIEWS, BackgroundModel, add_features
from earmark_training.speaker.projection import Projection


def export(background: BackgroundModel, projection: Projection) -> bytes:
    """`samples` and `state` in; `evidence` and `next_state` out."""
    graph = Graph()
    op = graph.op
    hop = add_features(graph, add_backbone(graph), background)
    centred = op("Mul", op("Sub", hop.features, projection.centre), hop.weight)
    views = graph.ops(len(VIEWS), "Split", centred, [len(matrix) for matrix in projection.matrices], axis=1)
    parts = [op("MatMul", v, compact(graph, matrix)) for v, matrix in zip(views, projection.matrices, strict=True)]
    ones = op("Expand", 1.0, op("Shape", hop.weight))
    evidence = op("Div", op("Concat", ones, hop.narrowband, *parts, axis=1), float(HOPS_PER_SECOND))
    graph.output("evidence", evidence, ["streams", 2 + sum(matrix.shape[1] for matrix in projection.matrices)])
    return graph.serialise()
