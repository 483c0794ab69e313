"""Writes the voice network as ONNX."""

import keras
import numpy as np

from earmark.models.graph_builder import Graph, Value
from earmark.traits.model import STEP_FRAMES
from earmark_training.onnx_layers import dense, gain_and_shift, recurrent, scaled, weights


def export(model: keras.Model) -> bytes:
    """`features` and `state` in; `speech`, `traits` (gender, age, embedding) and `next_state` out."""
    graph = Graph()
    op, layer = graph.op, model.get_layer

    def block(inputs: Value, name: str) -> Value:
        gain, shift = gain_and_shift(layer(f"{name}_norm"))
        return op("Relu", dense(graph, inputs, weights(layer(name))[0] * gain, shift))

    size, units = model.inputs[0].shape[-1], layer("gru").units
    features = graph.input("features", ["streams", "frames", size])
    state = graph.input("state", ["streams", units])
    steps = op("Reshape", scaled(graph, layer("scaling"), features), [0, -1, STEP_FRAMES * size])
    sound = block(block(op("Transpose", steps, perm=[1, 0, 2]), "spectrum"), "sound")
    context, next_state = recurrent(graph, layer("gru"), sound, [op("Unsqueeze", state, [0])])
    joined = op("Transpose", op("Concat", sound, context, axis=2), perm=[1, 0, 2])

    gain, shift = gain_and_shift(layer("pooled_norm"))
    heads = (weights(layer(name)) for name in ("gender", "age", "embedding"))
    matrix, bias = map(np.hstack, zip(*heads, strict=True))
    traits = dense(graph, block(block(joined, "voice"), "traits"), gain[:, None] * matrix, shift @ matrix + bias)
    speech = op("Squeeze", dense(graph, joined, *weights(layer("speech"))), [2])
    graph.output("speech", op("Sigmoid", speech), ["streams", "steps"])
    graph.output("traits", traits, ["streams", "steps", len(bias)])
    graph.output("next_state", op("Squeeze", next_state, [0]), ["streams", units])
    return graph.serialise()
