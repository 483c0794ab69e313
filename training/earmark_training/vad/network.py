"""A small convolutional recurrent network, in Keras and as ONNX. It sees no absolute level."""

import keras
import numpy as np
from keras import layers, ops

from earmark.models.graph_builder import Graph
from earmark.vad.model import BANDS, Sound
from earmark_training.onnx_layers import dense, gain_and_shift, recurrent, weights

STATE_SIZE = 96

_BAND_COUNT = BANDS.stop - BANDS.start
_CONVOLUTIONS = ((16, (3, 5), (2, 2)), (24, (3, 3), (1, 2)), (32, (5, 3), (5, 2)))
"""Filters, kernel and strides, as frames by bands. Together they step a hop, and reach back `PAST_FRAMES`."""
_END = 1 << 30


def build() -> keras.Model:
    spectra, state = keras.Input((None, _BAND_COUNT)), keras.Input((STATE_SIZE,))
    now = spectra[:, 1:]
    hidden = ops.stack([now - ops.mean(now, axis=2, keepdims=True), now - spectra[:, :-1]], axis=-1)
    for number, (filters, kernel, strides) in enumerate(_CONVOLUTIONS):
        hidden = layers.Conv2D(filters, kernel, strides, use_bias=False, name=f"conv_{number}")(hidden)
        hidden = layers.ReLU()(layers.BatchNormalization(momentum=0.95, name=f"norm_{number}")(hidden))
    hidden = layers.Reshape((-1, hidden.shape[2] * hidden.shape[3]))(hidden)
    sound = layers.Dense(STATE_SIZE, activation="relu", name="sound")(layers.Dropout(0.1)(hidden))
    gru = layers.GRU(STATE_SIZE, return_sequences=True, return_state=True, name="gru")
    context, next_state = gru(sound, initial_state=state)
    joined = layers.Dense(STATE_SIZE // 2, activation="relu", name="joined")(layers.Concatenate()([sound, context]))
    return keras.Model([spectra, state], [layers.Dense(len(Sound), name="logits")(joined), next_state])


def export(model: keras.Model) -> bytes:
    """`spectra` and `state` in; `sounds` and `next_state` out."""
    graph = Graph()
    op, layer = graph.op, model.get_layer
    spectra = op("Unsqueeze", graph.input("spectra", ["streams", "frames", _BAND_COUNT]), [1])
    state = graph.input("state", ["streams", STATE_SIZE])
    now, before = op("Slice", spectra, [1], [_END], [2]), op("Slice", spectra, [0], [-1], [2])
    hidden = op("Concat", op("Sub", now, op("ReduceMean", now, [3])), op("Sub", now, before), axis=1)
    for number, (_, _, strides) in enumerate(_CONVOLUTIONS):
        gain, shift = gain_and_shift(layer(f"norm_{number}"))
        kernel = np.transpose(weights(layer(f"conv_{number}"))[0] * gain, (3, 2, 0, 1))
        hidden = op("Relu", op("Conv", hidden, kernel, shift, strides=strides))
    hidden = op("Reshape", op("Transpose", hidden, perm=[2, 0, 3, 1]), [0, 0, -1])
    sound = op("Relu", dense(graph, hidden, *weights(layer("sound"))))
    context, next_state = recurrent(graph, layer("gru"), sound, [op("Unsqueeze", state, [0])])
    joined = op("Relu", dense(graph, op("Concat", sound, context, axis=2), *weights(layer("joined"))))
    sounds = op("Softmax", dense(graph, joined, *weights(layer("logits"))))
    graph.output("sounds", op("Transpose", sounds, perm=[1, 0, 2]), ["streams", "hops", len(Sound)])
    graph.output("next_state", op("Squeeze", next_state, [0]), ["streams", STATE_SIZE])
    return graph.serialise()
