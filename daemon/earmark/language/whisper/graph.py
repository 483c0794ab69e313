"""Turns Whisper's weights into a small graph that answers one question: which language?

The encoder runs on the speech alone, with a few weighted tokens standing in for the silence that Whisper
expects up to 30 s. The decoder runs for one step.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.features.mel import BANDS
from earmark.language.codes import TOKEN_CODES
from earmark.language.whisper.adapter import STAND_IN_LOG_WEIGHTS, STAND_INS
from earmark.models.graph_builder import RUNTIME_DOMAIN, Graph, Value

START_TOKEN = 50258
LANGUAGE_TOKENS = slice(START_TOKEN + 1, START_TOKEN + 1 + len(TOKEN_CODES))

_VOICE_LAYERS = 3
"""Later layers keep the words and lose the voice."""
_MERGING_LAYER = 1
"""After its attention, neighbouring tokens are alike enough to be merged."""
_END = 1 << 30
HEAD_SIZE = 64
_QUERY_SCALE = HEAD_SIZE**-0.5
_GELU_DIP = 0.17
"""GELU's lowest value is minus this."""
_LARGEST_LEVEL = 63
"""Seven bits: with eight, the sums saturate on processors that lack VNNI."""


class _Affine(NamedTuple):
    """`x @ matrix + bias`"""

    matrix: Floats
    bias: Floats

    def then(self, following: "_Affine") -> "_Affine":
        return _Affine(self.matrix @ following.matrix, self.bias @ following.matrix + following.bias)

    def times(self, factor: float) -> "_Affine":
        return _Affine(self.matrix * factor, self.bias * factor)


def build(
    weights: Mapping[str, Floats], *, quantise: bool = True, voice_layers: int = _VOICE_LAYERS, shown_layer: int = 0
) -> bytes:
    """A graph from `mel`, as `whisper.spectrogram` makes it, to the languages' `logits` and the `voice`.

    With the input `merge`, most layers take each so many tokens (1 or 2) as one. With a `shown_layer`, the output
    `tokens` is what that encoder layer attends to.
    """
    return _Builder(weights, quantise).build(voice_layers, shown_layer)


def layers(weights: Mapping[str, object], part: str) -> list[str]:
    count = sum(name.startswith(f"{part}.") and name.endswith("fc1.bias") for name in weights)
    return [f"{part}.layers.{index}" for index in range(count)]


class _Builder:
    def __init__(self, weights: Mapping[str, Floats], quantise: bool) -> None:
        self._weights, self._quantise = weights, quantise
        self._graph = Graph()
        self._op = self._graph.op
        self._width = len(self._weight("encoder.layer_norm.weight"))
        self._heads = self._width // HEAD_SIZE
        self._tokens, self._log_weights = self._embed(self._graph.input("mel", ["frames", BANDS]))

    def build(self, voice_layers: int, shown_layer: int) -> bytes:
        hidden, early = self._tokens, []
        for index, layer in enumerate(layers(self._weights, "encoder")):
            if index == shown_layer > 0:
                self._graph.output(
                    "tokens", self._norm(hidden, f"{layer}.self_attn_layer_norm"), ["tokens", self._width]
                )
            hidden = self._self_attention(hidden, layer)
            hidden = self._feed_forward(self._merge(hidden) if index == _MERGING_LAYER else hidden, layer)
            early.append(hidden)
        self._graph.output("voice", self._statistics(early[:voice_layers]), [2 * voice_layers * self._width])
        memory = self._norm(hidden, "encoder.layer_norm")

        vocabulary = self._weight("decoder.embed_tokens.weight")
        hidden = self._graph.constant(vocabulary[[START_TOKEN]] + self._weight("decoder.embed_positions.weight")[0])
        for layer in layers(self._weights, "decoder"):
            hidden = self._cross_attention(self._lone_attention(hidden, layer), memory, layer)
            hidden = self._feed_forward(hidden, layer)
        hidden = self._norm(hidden, "decoder.layer_norm")
        self._graph.output("logits", self._op("MatMul", hidden, vocabulary[LANGUAGE_TOKENS].T), [1, len(TOKEN_CODES)])
        return self._graph.serialise()

    def _embed(self, hidden: Value) -> tuple[Value, Value]:
        """The encoder's tokens, and the log of each one's weight."""
        op = self._op
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            # As a matrix product, a convolution can be quantised like the rest.
            padded = op("Pad", hidden, [1, 0, 1, 0])
            spans = ((0, -2), (1, -1), (2, _END))
            taps = [op("Slice", padded, [start], [end], [0], [stride]) for start, end in spans]
            kernel = self._weight(f"{name}.weight").T.reshape(-1, self._width)
            affine = _Affine(kernel, self._weight(f"{name}.bias"))
            hidden = op("Gelu", self._apply(op("Concat", *taps, axis=1), affine, exact=stride == 1))
        # The last row but one sees neither speech nor the convolutions' padding.
        heard, silence = op("Slice", hidden, [0], [-2]), op("Slice", hidden, [-2], [-1])
        count = op("Shape", heard, end=1)
        positions = op("Slice", self._weight("encoder.embed_positions.weight"), [0], count)
        tokens = op("Concat", op("Add", heard, positions), op("Add", silence, self._weight(STAND_INS)), axis=0)
        return tokens, op("Concat", op("ConstantOfShape", count), self._weight(STAND_IN_LOG_WEIGHTS), axis=0)

    def _merge(self, hidden: Value) -> Value:
        """A merged token weighs as much as its parts did, just as a stand-in does."""
        op, size = self._op, self._graph.option("merge", [1])
        heard, stand_ins = self._heard(hidden), op("Slice", hidden, [-len(self._weight(STAND_INS))], [_END])
        seconds = op("Slice", heard, op("Sub", size, [1]), [_END], [0], size)
        count = op("Shape", seconds, end=1)
        firsts = op("Slice", heard, [0], op("Mul", count, size), [0], size)
        log_weights = op("Expand", op("Log", op("CastLike", size, hidden)), count)
        self._log_weights = op("Concat", log_weights, self._weight(STAND_IN_LOG_WEIGHTS), axis=0)
        return op("Concat", op("Mul", op("Add", firsts, seconds), 0.5), stand_ins, axis=0)

    def _heard(self, hidden: Value) -> Value:
        return self._op("Slice", hidden, [0], [-len(self._weight(STAND_INS))])

    def _statistics(self, outputs: list[Value]) -> Value:
        """Each channel's mean over the speech, then each one's deviation."""
        op, means, deviations = self._op, [], []
        for heard in map(self._heard, outputs):
            means.append(op("ReduceMean", heard, [0], keepdims=0))
            centred = op("Sub", heard, means[-1])
            deviations.append(op("Sqrt", op("ReduceMean", op("Mul", centred, centred), [0], keepdims=0)))
        return op("Concat", *means, *deviations, axis=0)

    def _self_attention(self, hidden: Value, layer: str) -> Value:
        op = self._op
        query, key, value, out = (self._affine(f"{layer}.self_attn.{n}_proj") for n in ("q", "k", "v", "out"))
        joined = _Affine(*map(np.hstack, zip(query.times(_QUERY_SCALE), key, value, strict=True)))
        projected = self._apply(self._norm(hidden, f"{layer}.self_attn_layer_norm"), joined)
        by_head = op("Transpose", op("Reshape", projected, [0, -1, HEAD_SIZE]), perm=[1, 0, 2])
        queries, keys, values = self._graph.ops(3, "Split", by_head, num_outputs=3)
        attention = self._attention(op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1])))
        heard = op("Reshape", op("Transpose", op("MatMul", attention, values), perm=[1, 0, 2]), [0, -1])
        return op("Add", hidden, self._apply(heard, out))

    def _lone_attention(self, hidden: Value, layer: str) -> Value:
        """A token that is alone attends to itself, which leaves two projections in a row."""
        both = self._affine(f"{layer}.self_attn.v_proj").then(self._affine(f"{layer}.self_attn.out_proj"))
        return self._op("Add", hidden, self._apply(self._norm(hidden, f"{layer}.self_attn_layer_norm"), both))

    def _cross_attention(self, hidden: Value, memory: Value, layer: str) -> Value:
        """With one query, project it back through the keys, and pool before projecting the values."""
        op = self._op
        query, key, value, out = (self._affine(f"{layer}.encoder_attn.{n}_proj") for n in ("q", "k", "v", "out"))
        own_columns = np.eye(self._heads).repeat(HEAD_SIZE, axis=1)
        normalised = self._norm(hidden, f"{layer}.encoder_attn_layer_norm")
        queries = op("Mul", self._apply(normalised, query.times(_QUERY_SCALE)), own_columns)
        probes = self._apply(queries, _Affine(key.matrix.T, key.bias))
        pooled = op("MatMul", self._attention(op("Gemm", probes, memory, transB=1)), memory)
        heard = op("ReduceSum", op("Mul", self._apply(pooled, value), own_columns), [0])
        return op("Add", hidden, self._apply(heard, out))

    def _attention(self, scores: Value) -> Value:
        return self._op("Softmax", self._op("Add", scores, self._log_weights))

    def _feed_forward(self, hidden: Value, layer: str) -> Value:
        """A few tokens are hundreds of times stronger here than the rest, so each is quantised on its own scale."""
        op, (matrix, bias) = self._op, self._affine(f"{layer}.fc2")
        wide = op("Gelu", self._apply(self._norm(hidden, f"{layer}.final_layer_norm"), self._affine(f"{layer}.fc1")))
        peaks = op("Max", op("ReduceMax", wide, [1]), np.array([_GELU_DIP], np.float32))
        narrow = self._apply(op("Div", wide, peaks), _Affine(matrix, np.zeros_like(bias)))
        return op("Add", op("Add", hidden, bias), op("Mul", narrow, peaks))

    def _norm(self, hidden: Value, name: str) -> Value:
        return self._op("LayerNormalization", hidden, self._weight(f"{name}.weight"), self._weight(f"{name}.bias"))

    def _apply(self, inputs: Value, affine: _Affine, *, exact: bool = False) -> Value:
        if exact or not self._quantise:
            return self._op("Gemm", inputs, *affine)
        scales = np.abs(affine.matrix).max(axis=0) / _LARGEST_LEVEL + 1e-12
        levels = np.round(affine.matrix / scales).astype(np.int8)
        return self._op("DynamicQuantizeMatMul", inputs, levels, scales, "", affine.bias, domain=RUNTIME_DOMAIN)

    def _affine(self, name: str) -> _Affine:
        matrix = self._weight(f"{name}.weight").T
        has_bias = not name.endswith("k_proj")
        return _Affine(matrix, self._weight(f"{name}.bias") if has_bias else np.zeros_like(matrix[0]))

    def _weight(self, name: str) -> Floats:
        return self._weights[name].astype(np.float32, copy=False)
