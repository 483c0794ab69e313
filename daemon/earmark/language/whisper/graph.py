"""Turns Whisper's weights into a small graph that answers one question: which language?

The encoder runs on the speech alone, with a few weighted tokens standing in for the silence that Whisper
expects up to 30 s. The decoder runs for one step.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.common.units import Floats
from earmark.language.codes import TOKEN_CODES
from earmark.language.whisper.adapter import STAND_IN_LOG_WEIGHTS, STAND_INS
from earmark.language.whisper.layers import END, HEAD_SIZE, QUERY_SCALE, Affine, WhisperLayers, layers
from earmark.models.graph_builder import Value

START_TOKEN = 50258
LANGUAGE_TOKENS = slice(START_TOKEN + 1, START_TOKEN + 1 + len(TOKEN_CODES))

_VOICE_LAYERS = 3
"""Later layers keep the words and lose the voice."""
_MERGING_LAYER = 1
"""After its attention, neighbouring tokens are alike enough to be merged."""


def build(
    weights: Mapping[str, Floats],
    *,
    quantise: bool = True,
    voice_layers: int = _VOICE_LAYERS,
    shown_layer: int = 0,
    halved_at: int | None = None,
) -> bytes:
    """A graph from `mel`, as `whisper.spectrogram` makes it, to the languages' `logits` and the `voice`.

    With the input `merge`, most layers take each so many tokens (1 or 2) as one. From the layer `halved_at` on, all
    take each two as one. With a `shown_layer`, the output `tokens` is what that encoder layer attends to.
    """
    return _Builder(weights, quantise).build(voice_layers, shown_layer, halved_at)


def build_early(weights: Mapping[str, Floats], numbers: Sequence[int]) -> bytes:
    """A graph from `mel` to the `tokens` after those layers of the encoder, counted from 1, side by side."""
    return _Builder(weights, quantise=True).build_early(numbers)


class _Builder(WhisperLayers):
    def build_early(self, numbers: Sequence[int]) -> bytes:
        hidden, outputs = self._embed(self._weight(STAND_INS), self._weight(STAND_IN_LOG_WEIGHTS)), []
        for layer in layers(self._weights, "encoder")[: max(numbers)]:
            hidden = self._feed_forward(self._self_attention(hidden, layer), layer)
            outputs.append(self._heard(hidden))
        tokens = self._op("Concat", *(outputs[number - 1] for number in numbers), axis=1)
        self._graph.output("tokens", tokens, ["tokens", len(numbers) * self._width])
        return self._graph.serialise()

    def build(self, voice_layers: int, shown_layer: int, halved_at: int | None) -> bytes:
        merge = self._graph.option("merge", [1])
        hidden, early = self._embed(self._weight(STAND_INS), self._weight(STAND_IN_LOG_WEIGHTS)), []
        for index, layer in enumerate(layers(self._weights, "encoder")):
            if index == shown_layer > 0:
                self._graph.output(
                    "tokens", self._norm(hidden, f"{layer}.self_attn_layer_norm"), ["tokens", self._width]
                )
            hidden = self._self_attention(hidden, layer)
            if index == _MERGING_LAYER:
                hidden = self._merge(hidden, merge, merge)
            elif index == halved_at:  # A coarse run's tokens are merged already.
                hidden = self._merge(hidden, self._op("Sub", [3], merge), self._graph.constant(np.array([2])))
            hidden = self._feed_forward(hidden, layer)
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

    def _merge(self, hidden: Value, size: Value, weight: Value) -> Value:
        """A merged token weighs as much as its parts did, just as a stand-in does."""
        op = self._op
        heard, stand_ins = self._heard(hidden), op("Slice", hidden, [-len(self._weight(STAND_INS))], [END])
        seconds = op("Slice", heard, op("Sub", size, [1]), [END], [0], size)
        count = op("Shape", seconds, end=1)
        firsts = op("Slice", heard, [0], op("Mul", count, size), [0], size)
        log_weights = op("Expand", op("Log", op("CastLike", weight, hidden)), count)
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
        queries = op("Mul", self._apply(normalised, query.times(QUERY_SCALE)), own_columns)
        probes = self._apply(queries, Affine(key.matrix.T, key.bias))
        pooled = op("MatMul", self._attention(op("Gemm", probes, memory, transB=1)), memory)
        heard = op("ReduceSum", op("Mul", self._apply(pooled, value), own_columns), [0])
        return op("Add", hidden, self._apply(heard, out))
