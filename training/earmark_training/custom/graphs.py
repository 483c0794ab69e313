"""Chains ONNX graphs."""

import onnx
from onnx import compose


def joined(*graphs: bytes) -> bytes:
    """Each graph's only output feeds the next one's only input. The outermost names stay."""
    models = [onnx.load_from_string(graph) for graph in graphs]
    first, last = models[0].graph.input[0].name, models[-1].graph.output[0].name
    nodes, constants, link = [], list[onnx.TensorProto](), first
    for number, model in enumerate(models):
        graph = compose.add_prefix_graph(model.graph, f"{number}/")
        nodes += [onnx.helper.make_node("Identity", [link], [graph.input[0].name]), *graph.node]
        constants += graph.initializer
        link = graph.output[0].name
    nodes.append(onnx.helper.make_node("Identity", [link], [last]))
    whole = onnx.helper.make_graph(nodes, "earmark", models[0].graph.input, models[-1].graph.output, constants)
    opsets, version = models[0].opset_import, models[0].ir_version
    return onnx.helper.make_model(whole, opset_imports=opsets, ir_version=version).SerializeToString()
