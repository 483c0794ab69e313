"""Writes the Keras network as ONNX by hand: Keras's own export turns the GRU into a slow `Loop`."""

import keras
import numpy as np

from earmark.graph import Graph, Value
from earmark.units import Floats
from earmark.voice.model import STEP_FRAMES


def export(model: keras.Model) -> bytes:
    """`features` and `state` in; `speech`, `traits` (gender, age, embedding) and `next_state` out."""
    graph = Graph()
    op = graph.op

    def weights(layer: str) -> list[Floats]:
        return [np.asarray(array) for array in model.get_layer(layer).get_weights()]

    def gain_and_shift(layer: str) -> tuple[Floats, Floats]:
        gamma, beta, mean, variance = weights(layer)
        gain = gamma / np.sqrt(variance + model.get_layer(layer).epsilon)
        return gain, beta - mean * gain

    def dense(inputs: Value, matrix: Floats, bias: Floats) -> Value:
        return op("Add", op("MatMul", inputs, matrix), bias)

    def block(inputs: Value, layer: str) -> Value:
        gain, shift = gain_and_shift(f"{layer}_norm")
        return op("Relu", dense(inputs, weights(layer)[0] * gain, shift))

    scaling = model.get_layer("scaling")
    mean, deviation = np.ravel(scaling.mean), np.sqrt(np.ravel(scaling.variance))
    kernel, recurrent, biases = map(_gates_in_rows, weights("gru"))
    units = recurrent.shape[2]

    features = graph.input("features", ["streams", "frames", len(mean)])
    state = graph.input("state", ["streams", units])
    steps = op("Reshape", op("Div", op("Sub", features, mean), deviation), [0, -1, STEP_FRAMES * len(mean)])
    sound = block(block(op("Transpose", steps, perm=[1, 0, 2]), "spectrum"), "sound")
    gru_inputs = (sound, kernel, recurrent, biases[0].T.reshape(1, -1), "", op("Unsqueeze", state, [0]))
    context, next_state = graph.ops(2, "GRU", *gru_inputs, hidden_size=units, linear_before_reset=1)
    joined = op("Transpose", op("Concat", sound, op("Squeeze", context, [1]), axis=2), perm=[1, 0, 2])

    gain, shift = gain_and_shift("pooled_norm")
    matrix, bias = map(np.hstack, zip(*map(weights, ("gender", "age", "embedding")), strict=True))
    traits = dense(block(block(joined, "voice"), "traits"), gain[:, None] * matrix, shift @ matrix + bias)
    graph.output("speech", op("Sigmoid", op("Squeeze", dense(joined, *weights("speech")), [2])), ["streams", "steps"])
    graph.output("traits", traits, ["streams", "steps", len(bias)])
    graph.output("next_state", op("Squeeze", next_state, [0]), ["streams", units])
    return graph.serialise()


def _gates_in_rows(weights: Floats) -> Floats:
    """Keras and ONNX order the gates alike; ONNX wants them in rows, under an axis for the direction."""
    return weights.T[None]
