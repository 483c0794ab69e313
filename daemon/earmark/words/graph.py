"""Turns Whisper's weights, without an adapter's corrections, into three graphs: encoder, decoder and projection."""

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
    """From some `tokens` at their `positions` to their last `hidden` states, and each `past` with them added.

    The `mask` says which of the past tokens and of the new ones each attends to, so one pass can serve many texts.
    The last output is the later layers' `attention` to the speech.
    """
    return _Decoder(weights, quantise).build()


def build_projection(weights: Mapping[str, Floats], *, quantise: bool = True) -> bytes:
    """From the decoder's `hidden` states to the `log_probabilities` of the next tokens."""
    return _Projection(weights, quantise).build()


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


class _Projection(WhisperLayers):
    def build(self) -> bytes:
        vocabulary, hidden = (
            self._weight("decoder.embed_tokens.weight"),
            self._graph.input("hidden", ["rows", self._width]),
        )
        logits = self._apply(hidden, Affine(vocabulary.T, np.zeros(len(vocabulary), np.float32)))
        self._graph.output("log_probabilities", self._op("LogSoftmax", logits), ["rows", len(vocabulary)])
        return self._graph.serialise()


class _Decoder(WhisperLayers):
    def build(self) -> bytes:
        op, graph, vocabulary = self._op, self._graph, self._weight("decoder.embed_tokens.weight")
        tokens, positions = (graph.input(name, ["new"], TensorProto.INT64) for name in ("tokens", "positions"))
        mask, self._log_weights = graph.input("mask", ["new", "all"]), graph.input("log_weights", ["heard"])
        placed = op("Gather", self._weight("decoder.embed_positions.weight"), positions)
        hidden = op("Add", self._embeddings(vocabulary, tokens), placed)
        attentions = []
        for layer in layers(self._weights, "decoder"):
            hidden, attention = self._cross_attention(self._masked_attention(hidden, mask, layer), layer)
            hidden = self._feed_forward(hidden, layer)
            attentions.append(attention)
        graph.output("hidden", self._norm(hidden, "decoder.layer_norm"), ["new", self._width])
        graph.output("attention", op("Concat", *attentions[len(attentions) // 2 :], axis=0), ["heads", "new", "heard"])
        return graph.serialise()

    def _embeddings(self, vocabulary: Floats, tokens: Value) -> Value:
        op = self._op
        if not self._quantise:
            return op("Gather", vocabulary, tokens)
        levels, scales = quantised(vocabulary.T)
        rows = op("Cast", op("Gather", levels.T, tokens), to=TensorProto.FLOAT)
        return op("Mul", rows, op("Gather", scales[:, None], tokens))

    def _masked_attention(self, hidden: Value, mask: Value, layer: str) -> Value:
        op, graph, shape = self._op, self._graph, [self._heads, None, HEAD_SIZE]
        projected = op("Reshape", self._queries_keys_values(hidden, layer), [0, -1, HEAD_SIZE])
        queries, *new = graph.ops(3, "Split", op("Transpose", projected, perm=[1, 0, 2]), num_outputs=3)
        keys, values = (
            op("Concat", graph.input(f"past.{layer}.{name}", shape), own, axis=1)
            for name, own in zip(("keys", "values"), new, strict=True)
        )
        graph.output(f"next.{layer}.keys", keys, shape)
        graph.output(f"next.{layer}.values", values, shape)
        attention = op("Softmax", op("Add", op("MatMul", queries, op("Transpose", keys, perm=[0, 2, 1])), mask))
        heard = op("Reshape", op("Transpose", op("MatMul", attention, values), perm=[1, 0, 2]), [0, -1])
        return op("Add", hidden, self._apply(heard, self._affine(f"{layer}.self_attn.out_proj")))

    def _cross_attention(self, hidden: Value, layer: str) -> tuple[Value, Value]:
        op = self._op
        keys, values = (self._graph.input(f"{layer}.{name}", [self._heads, None, None]) for name in "kv")
        query = self._affine(f"{layer}.encoder_attn.q_proj").times(QUERY_SCALE)
        projected = self._apply(self._norm(hidden, f"{layer}.encoder_attn_layer_norm"), query)
        queries = op("Transpose", op("Reshape", projected, [0, -1, HEAD_SIZE]), perm=[1, 0, 2])
        pooled = op("MatMul", attention := self._attention(op("MatMul", queries, keys)), values)
        heard = op("Reshape", op("Transpose", pooled, perm=[1, 0, 2]), [0, -1])
        return op("Add", hidden, self._apply(heard, self._affine(f"{layer}.encoder_attn.out_proj"))), attention
