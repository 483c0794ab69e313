"""The part of the speaker model that is not trained here: from a hop of samples to spectra and LSTM activations.

The features are computed inside the graph, so a model keeps its meaning whatever later happens to Earmark's code.
"""

from typing import NamedTuple

import librosa
import numpy as np
import onnx

from earmark.common.units import FRAME_SAMPLES, HOP_FRAMES, HOP_SAMPLES, RATE, Floats
from earmark.models.graph_builder import Graph, Value
from earmark_training.speaker.resemblyzer import pretrained_weights

LAYERS, UNITS = 3, 256
BANDS = 80
WINDOW_HOPS = 20
"""The LSTM starts afresh this often, so that one voice cannot colour the next for long."""

_WINDOW = 400
_OVERLAP = _WINDOW - FRAME_SAMPLES
_STATE_PARTS = [*[UNITS] * 2 * LAYERS, _OVERLAP, 1, 1]
_LEVEL_DB = -18
_FLOOR = 1e-5
"""Of a band's power, once the level is even: about 60 dB below a vowel's."""


class Backbone(NamedTuple):
    spectra: Value
    """Log mel power, `[streams, HOP_FRAMES, BANDS]`."""
    activations: Value
    """Each layer's mean output over the hop, `[streams, LAYERS * UNITS]`."""
    age: Value
    """How many hops the LSTM had heard before this one, `[streams, 1]`."""


def compact(graph: Graph, weights: Floats) -> Value:
    """Half the size on disk. onnxruntime widens it once, on loading."""
    return graph.op("Cast", weights.astype(np.float16), to=onnx.TensorProto.FLOAT)


def add_backbone(graph: Graph) -> Backbone:
    """Adds the inputs `samples` and `state`, and the output `next_state`."""
    op = graph.op
    samples = graph.input("samples", ["streams", HOP_SAMPLES])
    state = graph.input("state", ["streams", sum(_STATE_PARTS)])
    *memories, overlap, level, hops = graph.ops(len(_STATE_PARTS), "Split", state, _STATE_PARTS, axis=1)

    age = op("Mod", hops, float(WINDOW_HOPS), fmod=1)
    hops = op("Add", hops, 1.0)
    power = op("ReduceMean", op("Mul", samples, samples), [1])
    level = op("Add", level, op("Div", op("Sub", power, level), op("Min", hops, float(WINDOW_HOPS))))
    gain = op("Div", 10 ** (_LEVEL_DB / 10), op("Add", level, 1e-10))

    bands = op("Mul", _mel_power(graph, op("Concat", overlap, samples, axis=1)), op("Unsqueeze", gain, [2]))
    coarse, fine = graph.ops(2, "Split", bands, [BANDS // 2, BANDS], axis=2)
    kept = [op("Unsqueeze", op("Mul", memory, op("Min", age, 1.0)), [0]) for memory in memories]
    activations, memories = _lstm(graph, op("Transpose", coarse, perm=[1, 0, 2]), kept)

    overlap = op("Slice", samples, [-_OVERLAP], [HOP_SAMPLES], [1])
    graph.output("next_state", op("Concat", *memories, overlap, level, hops, axis=1), ["streams", sum(_STATE_PARTS)])
    return Backbone(op("Log", op("Add", fine, _FLOOR)), activations, age)


def _mel_power(graph: Graph, samples: Value) -> Value:
    """The LSTM's 40 bands, then the finer ones."""
    op = graph.op
    pieces = op("Reshape", samples, [0, -1, _OVERLAP // 3])
    indices = 2 * np.arange(HOP_FRAMES)[:, None] + np.arange(5)
    frames = op("Reshape", op("Gather", pieces, indices, axis=1), [0, HOP_FRAMES, _WINDOW])
    basis = np.fft.rfft(np.diag(np.hanning(_WINDOW + 1)[:-1]))
    parts = op("MatMul", frames, np.hstack([basis.real, basis.imag]))
    real, imaginary = graph.ops(2, "Split", op("Mul", parts, parts), axis=2, num_outputs=2)
    filters = np.vstack([librosa.filters.mel(sr=RATE, n_fft=_WINDOW, n_mels=count) for count in (BANDS // 2, BANDS)])
    return op("MatMul", op("Add", real, imaginary), filters.T)


def _lstm(graph: Graph, frames: Value, memories: list[Value]) -> tuple[Value, list[Value]]:
    op, weights = graph.op, pretrained_weights()

    def gates(name: str) -> Floats:
        entry, forget, cell, output = np.split(weights[f"lstm.{name}"], 4)
        return np.concatenate([entry, output, forget, cell])[None]

    means, following = [], []
    for layer in range(LAYERS):
        kernels = (compact(graph, gates(f"weight_{kind}_l{layer}")) for kind in ("ih", "hh"))
        biases = np.hstack([gates(f"bias_{kind}_l{layer}") for kind in ("ih", "hh")])
        inputs = (frames, *kernels, biases, "", *memories[2 * layer : 2 * layer + 2])
        outputs, *last = graph.ops(3, "LSTM", *inputs, hidden_size=UNITS)
        frames = op("Squeeze", outputs, [1])
        means.append(op("ReduceMean", frames, [0], keepdims=0))
        following += [op("Squeeze", memory, [0]) for memory in last]
    return op("Concat", *means, axis=1), following
