"""Keras layers as ONNX, written by hand: Keras's own export turns a GRU or an LSTM into a slow `Loop`."""

from collections.abc import Sequence

import keras
import numpy as np

from earmark.common.units import Floats
from earmark.models.graph_builder import Graph, Value


def weights(layer: keras.Layer) -> list[Floats]:
    return [np.asarray(array) for array in layer.get_weights()]


def gain_and_shift(norm: keras.layers.BatchNormalization) -> tuple[Floats, Floats]:
    gamma, beta, mean, variance = weights(norm)
    gain = gamma / np.sqrt(variance + norm.epsilon)
    return gain, beta - mean * gain


def scaled(graph: Graph, scaling: keras.layers.Normalization, inputs: Value) -> Value:
    mean, deviation = np.ravel(scaling.mean), np.sqrt(np.ravel(scaling.variance))
    return graph.op("Div", graph.op("Sub", inputs, mean), deviation)


def dense(graph: Graph, inputs: Value, matrix: Floats, bias: Floats) -> Value:
    return graph.op("Add", graph.op("MatMul", inputs, matrix), bias)


def recurrent(graph: Graph, layer: keras.layers.RNN, inputs: Value, states: Sequence[Value] = ()) -> list[Value]:
    """`[steps, batch, size]` in and out, then the next states. A state is `[1, batch, units]`."""
    kernel, feedback, biases = (array.T[None] for array in weights(layer))
    units = layer.units
    if isinstance(layer, keras.layers.GRU):
        operands = (inputs, kernel, feedback, biases[0].T.reshape(1, -1), "", *states)
        outputs, *following = graph.ops(2, "GRU", *operands, hidden_size=units, linear_before_reset=1)
    else:
        # Keras orders the gates input, forget, cell, output; ONNX has the output second.
        order = np.arange(4 * units).reshape(4, units)[[0, 3, 1, 2]].ravel()
        both = np.hstack([biases[:, order], np.zeros_like(biases)])
        operands = (inputs, kernel[:, order], feedback[:, order], both, "", *states)
        outputs, *following = graph.ops(3, "LSTM", *operands, hidden_size=units)
    return [graph.op("Squeeze", outputs, [1]), *following]
