"""Whisper's layers as ONNX operators, in int8, for the graphs that are built from them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.models.graph_builder import RUNTIME_DOMAIN, Graph, Value

END = 1 << 30
HEAD_SIZE = 64
QUERY_SCALE = HEAD_SIZE**-0.5
_GELU_DIP = 0.17
"""GELU's lowest value is minus this."""
_LARGEST_LEVEL = 63
"""Seven bits: with eight, the sums saturate on processors that lack VNNI."""


class Affine(NamedTuple):
    """`x @ matrix + bias`"""

    matrix: Floats
    bias: Floats

    def then(self, following: "Affine") -> "Affine":
        return Affine(self.matrix @ following.matrix, self.bias @ following.matrix + following.bias)

    def times(self, factor: float) -> "Affine":
        return Affine(self.matrix * factor, self.bias * factor)


def layers(weights: Mapping[str, object], part: str) -> list[str]:
    count = sum(name.startswith(f"{part}.") and name.endswith("fc1.bias") for name in weights)
    return [f"{part}.layers.{index}" for index in range(count)]


def quantised(matrix: Floats) -> tuple[np.ndarray, Floats]:
    """Its levels, and each column's scale."""
    scales = np.abs(matrix).max(axis=0) / _LARGEST_LEVEL + 1e-12
    return np.round(matrix / scales).astype(np.int8), scales


class WhisperLayers:
    _log_weights: Value
    """Of the encoder's tokens: the log of how many positions each stands for."""

    def __init__(self, weights: Mapping[str, Floats], quantise: bool) -> None:
        self._weights, self._quantise = weights, quantise
        self._graph = Graph()
        self._op = self._graph.op
        self._width = len(self._weight("encoder.layer_norm.weight"))
        self._heads = self._width // HEAD_SIZE

    def _embed(self, stand_ins: Floats | Value, log_weights: Floats | Value) -> Value:
        """The encoder's tokens, from the input `mel` and the stand-ins' position embeddings."""
        op, hidden = self._op, self._graph.input("mel", ["frames", self._weights["encoder.conv1.weight"].shape[1]])
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            # As a matrix product, a convolution can be quantised like the rest.
            padded = op("Pad", hidden, [1, 0, 1, 0])
            spans = ((0, -2), (1, -1), (2, END))
            taps = [op("Slice", padded, [start], [end], [0], [stride]) for start, end in spans]
            kernel = self._weight(f"{name}.weight").T.reshape(-1, self._width)
            affine = Affine(kernel, self._weight(f"{name}.bias"))
            hidden = op("Gelu", self._apply(op("Concat", *taps, axis=1), affine, exact=stride == 1))
        # The last row but one sees neither speech nor the convolutions' padding.
        heard, silence = op("Slice", hidden, [0], [-2]), op("Slice", hidden, [-2], [-1])
        count = op("Shape", heard, end=1)
        positions = op("Slice", self._weight("encoder.embed_positions.weight"), [0], count)
        self._log_weights = op("Concat", op("ConstantOfShape", count), log_weights, axis=0)
        return op("Concat", op("Add", heard, positions), op("Add", silence, stand_ins), axis=0)

    def _self_attention(self, hidden: Value, layer: str) -> Value:
        op, projected = self._op, self._queries_keys_values(hidden, layer)
        by_head = op("Transpose", op("Reshape", projected, [0, -1, HEAD_SIZE]), perm=[1, 0, 2])
        queries, keys, values = self._graph.ops(3, "Split", by_head, num_outputs=3)
        attention = self._attention(op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1])))
        heard = op("Reshape", op("Transpose", op("MatMul", attention, values), perm=[1, 0, 2]), [0, -1])
        return op("Add", hidden, self._apply(heard, self._affine(f"{layer}.self_attn.out_proj")))

    def _queries_keys_values(self, hidden: Value, layer: str) -> Value:
        query, key, value = (self._affine(f"{layer}.self_attn.{name}_proj") for name in "qkv")
        joined = Affine(*map(np.hstack, zip(query.times(QUERY_SCALE), key, value, strict=True)))
        return self._apply(self._norm(hidden, f"{layer}.self_attn_layer_norm"), joined)

    def _attention(self, scores: Value) -> Value:
        return self._op("Softmax", self._op("Add", scores, self._log_weights))

    def _feed_forward(self, hidden: Value, layer: str) -> Value:
        """A few tokens are hundreds of times stronger here than the rest, so each is quantised on its own scale."""
        op, (matrix, bias) = self._op, self._affine(f"{layer}.fc2")
        wide = op("Gelu", self._apply(self._norm(hidden, f"{layer}.final_layer_norm"), self._affine(f"{layer}.fc1")))
        peaks = op("Max", op("ReduceMax", wide, [1]), np.array([_GELU_DIP], np.float32))
        narrow = self._apply(op("Div", wide, peaks), Affine(matrix, np.zeros_like(bias)))
        return op("Add", op("Add", hidden, bias), op("Mul", narrow, peaks))

    def _norm(self, hidden: Value, name: str) -> Value:
        return self._op("LayerNormalization", hidden, self._weight(f"{name}.weight"), self._weight(f"{name}.bias"))

    def _apply(self, inputs: Value, affine: Affine, *, exact: bool = False) -> Value:
        if exact or not self._quantise:
            return self._op("Gemm", inputs, *affine)
        levels, scales = quantised(affine.matrix)
        return self._op("DynamicQuantizeMatMul", inputs, levels, scales, "", affine.bias, domain=RUNTIME_DOMAIN)

    def _affine(self, name: str) -> Affine:
        matrix = self._weight(f"{name}.weight").T
        has_bias = not name.endswith("k_proj")
        return Affine(matrix, self._weight(f"{name}.bias") if has_bias else np.zeros_like(matrix[0]))

    def _weight(self, name: str) -> Floats:
        return self._weights[name].astype(np.float32, copy=False)
