"""Chains ONNX graphs."""

import onnx
from onnx import compose


def joined(*graphs: bytes) -> bytes:
    """A graph's only input takes the output before it; several take the earlier tensors of their names.

    The outermost names stay.
    """
    models = [onnx.load_from_string(graph) for graph in graphs]
    first, last = models[0].graph.input[0].name, models[-1].graph.output[0].name
    nodes, constants, link, earlier = [], list[onnx.TensorProto](), first, dict[str, str]()
    for number, model in enumerate(models):
        graph, prefix = compose.add_prefix_graph(model.graph, f"{number}/"), f"{number}/"
        links = [earlier[one.name] for one in model.graph.input] if len(graph.input) > 1 else [link]
        nodes += [onnx.helper.make_node("Identity", [a], [b.name]) for a, b in zip(links, graph.input, strict=True)]
        nodes += graph.node
        constants += graph.initializer
        link = graph.output[0].name
        earlier |= {one.name: prefix + one.name for one in model.graph.output}
    nodes.append(onnx.helper.make_node("Identity", [link], [last]))
    whole = onnx.helper.make_graph(nodes, "earmark", models[0].graph.input, models[-1].graph.output, constants)
    opsets, version = models[0].opset_import, models[0].ir_version
    return onnx.helper.make_model(whole, opset_imports=opsets, ir_version=version).SerializeToString()
