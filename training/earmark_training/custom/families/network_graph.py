"""Writes one of the Keras networks as ONNX, a layer at a time."""

import keras
import numpy as np
from keras import layers

from earmark.models.graph_builder import Graph, Value
from earmark_training.custom.families.architectures import state_count, state_size
from earmark_training.onnx_layers import dense, gain_and_shift, recurrent, scaled, weights


def export(network: keras.Sequential) -> bytes:
    return _Writer(network).graph.serialise()


class _Writer:
    """Tensors are as in Keras, without the batch."""

    def __init__(self, network: keras.Sequential) -> None:
        self.graph = graph = Graph()
        hidden = graph.input("features", ["rows", network.input_shape[-1]])
        size = state_size(network)
        self._state = graph.input("state", [size]) if size else None
        self._next_states: list[Value] = []
        for layer in network.layers:
            hidden = self._layer(layer, hidden)
        graph.output("logits", graph.op("ReduceMean", hidden, [0], keepdims=0), [network.output_shape[-1]])
        if size:
            graph.output(
                "next_state", graph.op("Reshape", graph.op("Concat", *self._next_states, axis=2), [-1]), [size]
            )

    def _layer(self, layer: keras.Layer, inputs: Value) -> Value:
        graph, op = self.graph, self.graph.op
        match layer:
            case layers.Normalization():
                return scaled(graph, layer, inputs)
            case layers.Reshape():
                return op("Reshape", inputs, layer.target_shape)
            case layers.Dense():
                outputs = dense(graph, inputs, *weights(layer))
                return op("Relu", outputs) if layer.activation is keras.activations.relu else outputs
            case layers.ReLU():
                return op("Relu", inputs)
            case layers.BatchNormalization():
                gain, shift = gain_and_shift(layer)
                return op("Add", op("Mul", inputs, gain), shift)
            case layers.ZeroPadding2D():
                return op("Pad", inputs, np.transpose([*layer.padding, (0, 0)]).ravel())
            case layers.Conv2D():
                return self._on_image("Conv", inputs, weights(layer)[0].transpose(3, 2, 0, 1), strides=layer.strides)
            case layers.MaxPooling2D():
                return self._on_image("MaxPool", inputs, kernel_shape=layer.pool_size, strides=layer.strides)
            case layers.RNN():
                return self._recurrent(layer, inputs)
            case layers.Dropout():
                return inputs
        raise NotImplementedError(type(layer).__name__)

    def _on_image(self, kind: str, image: Value, *operands: object, **attributes: object) -> Value:
        op = self.graph.op
        outputs = op(kind, op("Unsqueeze", op("Transpose", image, perm=[2, 0, 1]), [0]), *operands, **attributes)
        return op("Transpose", op("Squeeze", outputs, [0]), perm=[1, 2, 0])

    def _recurrent(self, layer: layers.RNN, inputs: Value) -> Value:
        op, states = self.graph.op, []
        if self._state:
            starts = (len(self._next_states) + np.arange(state_count(layer))) * layer.units
            states = [op("Reshape", op("Slice", self._state, [at], [at + layer.units]), [1, 1, -1]) for at in starts]
        outputs, *following = recurrent(self.graph, layer, op("Unsqueeze", inputs, [1]), states)
        self._next_states += following
        return op("Squeeze", outputs, [1])
