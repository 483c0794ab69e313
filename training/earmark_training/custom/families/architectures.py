"""The Keras networks. Each gives logits at every step without looking ahead, and a window's are their mean."""

from collections.abc import Callable

import keras
from keras import layers, ops

from earmark.common.units import Floats
from earmark.traits.model import STEP_FRAMES

Body = list[keras.Layer]


def _recurrent(kind: type[layers.RNN], width: int) -> Body:
    stack = [kind(64, return_sequences=True) for _ in range(2)]
    return [layers.Reshape((-1, STEP_FRAMES * width)), layers.Dense(128, "relu"), layers.Dropout(0.2), *stack]


def _perceptron(*sizes: int) -> Body:
    return [layers.Dense(sizes[0], "relu"), layers.Dropout(0.3), layers.Dense(sizes[1], "relu")]


def _convolution(filters: int, stride: int, pool: tuple[int, int]) -> Body:
    return [
        layers.ZeroPadding2D(((3 - stride, 0), (1, 1))),
        layers.Conv2D(filters, 3, strides=stride, use_bias=False),
        layers.MaxPooling2D(pool),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
    ]


def _convolutional(bands: int) -> Body:
    """Ten frames become one step, and sixteen bands one."""
    blocks = [*_convolution(16, 2, (1, 2)), *_convolution(32, 1, (5, 2)), *_convolution(64, 1, (1, 2))]
    return [layers.Reshape((-1, bands, 1)), *blocks, layers.Reshape((-1, bands // 16 * 64)), layers.Dense(128, "relu")]


BODIES: dict[str, Callable[[int], Body]] = {
    "gru": lambda width: _recurrent(layers.GRU, width),
    "lstm": lambda width: _recurrent(layers.LSTM, width),
    "mlp": lambda _: _perceptron(256, 128),
    "wave": lambda _: _perceptron(128, 64),
    "cnn": _convolutional,
    "crnn": lambda bands: [*_convolutional(bands), layers.GRU(64, return_sequences=True)],
}
STATEFUL = ("gru", "lstm")


def build(family: str, mean: Floats, deviation: Floats, classes: int) -> keras.Sequential:
    scaling = layers.Normalization(mean=mean.tolist(), variance=(deviation**2).tolist())
    head = [layers.Dropout(0.3), layers.Dense(classes)]
    return keras.Sequential([keras.Input((None, len(mean))), scaling, *BODIES[family](len(mean)), *head], name=family)


def window_logits(network: keras.Sequential, features: Floats, mask: Floats, *, training: bool = False) -> Floats:
    """For padded windows. `mask` is `[windows, rows]`: 1 for each real row of the features, 0 for the padding."""
    hidden = features
    for layer in network.layers:
        if isinstance(layer, layers.RNN):
            layer.supports_masking = True  # It always does, but some releases of Keras warn that it does not.
            hidden = layer(hidden, mask=_for_steps(mask, hidden) > 0, training=training)
        else:
            hidden = layer(hidden, training=training)
    return masked_mean(hidden, mask)


def masked_mean(steps: Floats, mask: Floats) -> Floats:
    weights = _for_steps(mask, steps)[..., None]
    return ops.sum(steps * weights, axis=1) / ops.sum(weights, axis=1)


def state_size(network: keras.Sequential) -> int:
    """The layers' states lie end to end in one vector: each layer's output, then an LSTM's cell."""
    recurrent = [layer for layer in network.layers if isinstance(layer, layers.RNN) and network.name in STATEFUL]
    return sum(layer.units * state_count(layer) for layer in recurrent)


def state_count(layer: layers.RNN) -> int:
    return 2 if isinstance(layer, layers.LSTM) else 1


def _for_steps(mask: Floats, steps: Floats) -> Floats:
    return mask[:, :: mask.shape[1] // steps.shape[1]]
