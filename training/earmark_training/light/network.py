"""The student in Keras, and as ONNX."""

import keras
from keras import layers

from earmark.common.units import Floats
from earmark.language.codes import TOKEN_CODES
from earmark.models.graph_builder import Graph, Value
from earmark_training.onnx_layers import dense, gain_and_shift, recurrent, weights

ENCODING_SIZE = 128
_BLOCKS = {"frames": (5, 192), "sounds": (1, 128), "hops": (2, 256)}
"""How many steps each joins into one, and its width."""


def build(deviation: Floats) -> keras.Model:
    """MFCCs in; its guess at Whisper's encoding of each hop, and the languages' logits, out."""
    features = keras.Input((None, len(deviation)))
    centred = features - keras.ops.mean(features, axis=1, keepdims=True)
    hidden = layers.Rescaling(1 / deviation, name="scaling")(centred)
    for name, (joined, width) in _BLOCKS.items():
        hidden = layers.Dense(width, use_bias=False, name=name)(layers.Reshape((-1, joined * hidden.shape[-1]))(hidden))
        hidden = layers.ReLU()(layers.BatchNormalization(momentum=0.95, name=f"{name}_norm")(hidden))
    context = layers.GRU(192, return_sequences=True, name="gru")(hidden)
    encoding = layers.Dense(ENCODING_SIZE, name="encoding")(
        layers.Dropout(0.15)(layers.Concatenate()([hidden, context]))
    )
    clues = layers.GlobalAveragePooling1D()(layers.Dense(384, activation="relu", name="clues")(encoding))
    return keras.Model(features, [encoding, layers.Dense(len(TOKEN_CODES), name="logits")(clues)])


def export(model: keras.Model) -> bytes:
    """`features` of whole hops in, `logits` out."""
    graph = Graph()
    op, layer = graph.op, model.get_layer

    def apply(name: str, inputs: Value) -> Value:
        return dense(graph, inputs, *weights(layer(name)))

    features = graph.input("features", ["frames", model.inputs[0].shape[-1]])
    hidden = op("Mul", op("Sub", features, op("ReduceMean", features, [0])), layer("scaling").scale)
    for name in _BLOCKS:
        (matrix,), (gain, shift) = weights(layer(name)), gain_and_shift(layer(f"{name}_norm"))
        hidden = op("Relu", dense(graph, op("Reshape", hidden, [-1, 1, len(matrix)]), matrix * gain, shift))
    encoding = apply("encoding", op("Concat", hidden, recurrent(graph, layer("gru"), hidden)[0], axis=2))
    clues = op("ReduceMean", op("Relu", apply("clues", encoding)), [0, 1], keepdims=0)
    graph.output("logits", apply("logits", clues), [len(TOKEN_CODES)])
    return graph.serialise()
