"""Turns Whisper's weights, without an adapter's corrections, into two graphs: the encoder, and one decoder step."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from earmark.common.units import Floats
from earmark.language.whisper.layers import HEAD_SIZE, QUERY_SCALE, Affine, WhisperLayers, layers, quantised
from earmark.models.graph_builder import Value


def build_encoder(weights: Mapping[str, Floats], *, quantise: bool = True) -> bytes:
    """From `mel`, and the stand-ins' `positions` and `log_spans`, to the inputs of the decoder of the same names."""
    return _Encoder(weights, quantise).build()


def build_decoder(weights: Mapping[str, Floats], *, quantise: bool = True) -> bytes:
    """From the next of each row's `tokens` to its `log_probabilities`, and then each `past` for the next step.

    A row continues the row of the step before that `parents` names.
    """
    return _Decoder(weights, quantise).build()


class _Encoder(WhisperLayers):
    def build(self) -> bytes:
        op, graph = self._op, self._graph
        positions = graph.input("positions", ["stand-ins"], TensorProto.INT64)
        stand_ins = op("Gather", self._weight("encoder.embed_positions.weight"), positions)
        hidden = self._embed(stand_ins, graph.input("log_spans", ["stand-ins"]))
        for layer in layers(self._weights, "encoder"):
            hidden = self._feed_forward(self._self_attention(hidden, layer), layer)
        memory = self._norm(hidden, "encoder.layer_norm")
        graph.output("log_weights", self._log_weights, ["heard"])
        for layer in layers(self._weights, "decoder"):
            for name, order in (("k", [1, 2, 0]), ("v", [1, 0, 2])):
                projected = self._apply(memory, self._affine(f"{layer}.encoder_attn.{name}_proj"))
                by_head = op("Transpose", op("Reshape", projected, [0, -1, HEAD_SIZE]), perm=order)
                graph.output(f"{layer}.{name}", by_head, [self._heads, None, None])
        return graph.serialise()


class _Decoder(WhisperLayers):
    def build(self) -> bytes:
        op, graph, vocabulary = self._op, self._graph, self._weight("decoder.embed_tokens.weight")
        tokens, parents = (graph.input(name, ["rows"], TensorProto.INT64) for name in ("tokens", "parents"))
        self._log_weights = graph.input("log_weights", ["heard"])
        position = op("Gather", self._weight("decoder.embed_positions.weight"), graph.option("position", [0]))
        hidden = op("Add", self._embeddings(vocabulary, tokens), position)
        for layer in layers(self._weights, "decoder"):
            hidden = self._cross_attention(self._causal_attention(hidden, parents, layer), layer)
            hidden = self._feed_forward(hidden, layer)
        hidden = self._norm(hidden, "decoder.layer_norm")
        logits = self._apply(hidden, Affine(vocabulary.T, np.zeros(len(vocabulary), np.float32)))
        graph.output("log_probabilities", op("LogSoftmax", logits), ["rows", len(vocabulary)])
        return graph.serialise()

    def _embeddings(self, vocabulary: Floats, tokens: Value) -> Value:
        op = self._op
        if not self._quantise:
            return op("Gather", vocabulary, tokens)
        levels, scales = quantised(vocabulary.T)
        rows = op("Cast", op("Gather", levels.T, tokens), to=TensorProto.FLOAT)
        return op("Mul", rows, op("Gather", scales[:, None], tokens))

    def _causal_attention(self, hidden: Value, parents: Value, layer: str) -> Value:
        op, graph, shape = self._op, self._graph, [None, 2 * self._heads, None, HEAD_SIZE]
        projected = op("Reshape", self._queries_keys_values(hidden, layer), [0, -1, 1, HEAD_SIZE])
        queries, new = graph.ops(2, "Split", projected, [self._heads, 2 * self._heads], axis=1)
        past = op("Concat", op("Gather", graph.input(f"past.{layer}", shape), parents), new, axis=2)
        graph.output(f"next.{layer}", past, shape)
        keys, values = graph.ops(2, "Split", past, axis=1, num_outputs=2)
        attention = op("Softmax", op("MatMul", queries, op("Transpose", keys, perm=[0, 1, 3, 2])))
        heard = op("Reshape", op("MatMul", attention, values), [0, -1])
        return op("Add", hidden, self._apply(heard, self._affine(f"{layer}.self_attn.out_proj")))

    def _cross_attention(self, hidden: Value, layer: str) -> Value:
        op = self._op
        keys, values = (self._graph.input(f"{layer}.{name}", [self._heads, None, None]) for name in "kv")
        query = self._affine(f"{layer}.encoder_attn.q_proj").times(QUERY_SCALE)
        projected = self._apply(self._norm(hidden, f"{layer}.encoder_attn_layer_norm"), query)
        queries = op("Transpose", op("Reshape", projected, [0, -1, HEAD_SIZE]), perm=[1, 0, 2])
        pooled = op("MatMul", self._attention(op("MatMul", queries, keys)), values)
        heard = op("Reshape", op("Transpose", pooled, perm=[1, 0, 2]), [0, -1])
        return op("Add", hidden, self._apply(heard, self._affine(f"{layer}.encoder_attn.out_proj")))
