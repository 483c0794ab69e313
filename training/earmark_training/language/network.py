"""Whisper in TensorFlow: its weights are frozen, and small corrections to them are learnt."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from earmark.common.units import Floats
from earmark.language.whisper.adapter import LOW_RANK, STAND_IN_LOG_WEIGHTS, STAND_INS
from earmark.language.whisper.graph import LANGUAGE_TOKENS, START_TOKEN
from earmark.language.whisper.layers import HEAD_SIZE, layers


class TrainableWhisper(tf.Module):  # type: ignore[misc]
    """Computes what `earmark.language.whisper.graph` does, for a batch."""

    def __init__(self, weights: Mapping[str, Floats], rank: int = 0) -> None:
        vocabulary = weights["decoder.embed_tokens.weight"]
        self._languages = vocabulary[LANGUAGE_TOKENS].T
        self._start = vocabulary[[START_TOKEN]] + weights["decoder.embed_positions.weight"][0]
        self._encoder, self._decoder = layers(weights, "encoder"), layers(weights, "decoder")
        weights = {name: array for name, array in weights.items() if array is not vocabulary}
        self._frozen = {
            name: tf.constant(array.T if name.endswith("weight") else array) for name, array in weights.items()
        }
        # Too few numbers to learn new languages with, or to forget the ones that `train` lacks.
        self.corrections = {
            name: tf.Variable(np.zeros_like(array))
            for name, array in weights.items()
            if (array.ndim == 1 or name == STAND_INS) and not ("decoder" in name and "self_attn.q" in name)
        }
        rng = np.random.default_rng(0)
        for name, array in weights.items():
            if rank and name.startswith("encoder.layers") and array.ndim == 2:  # LoRA (Hu et al. 2021)
                down, up = (name + suffix for suffix in LOW_RANK)
                start = rng.standard_normal((array.shape[1], rank), np.float32) / (2 * array.shape[1] ** 0.5)
                self.corrections[down] = tf.Variable(start.astype(np.float32))
                self.corrections[up] = tf.Variable(np.zeros((rank, len(array)), np.float32))

    def __call__(self, mel: tf.Tensor) -> tf.Tensor:
        return self.decode(*self.encode(mel))

    def encode(self, mel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The encoder's last layer, the stand-ins last, and the log of each token's weight."""
        hidden = mel
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            padded = tf.pad(hidden, [[0, 0], [1, 1], [0, 0]])
            convolved = tf.nn.conv1d(padded, self._frozen[f"{name}.weight"], stride, "VALID")
            hidden = tf.nn.gelu(convolved + self._vector(f"{name}.bias"))
        count = hidden.shape[1] - 2
        positions = tf.transpose(self._frozen["encoder.embed_positions.weight"][:, :count])
        hidden = tf.concat([hidden[:, :count] + positions, hidden[:, count, None] + self._vector(STAND_INS)], axis=1)
        log_weights = tf.concat([tf.zeros(count), self._vector(STAND_IN_LOG_WEIGHTS)], axis=0)
        for layer in self._encoder:
            hidden = self._feed_forward(self._self_attention(hidden, log_weights, layer), layer)
        return hidden, log_weights

    def decode(self, encoded: tf.Tensor, log_weights: tf.Tensor) -> tf.Tensor:
        memory = self._norm(encoded, "encoder.layer_norm")
        hidden = tf.tile(self._start, (len(memory), 1))
        for layer in self._decoder:
            value = self._dense(self._norm(hidden, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn.v_proj")
            hidden += self._dense(value, f"{layer}.self_attn.out_proj")
            hidden = self._feed_forward(self._cross_attention(hidden, memory, log_weights, layer), layer)
        return self._norm(hidden, "decoder.layer_norm") @ self._languages

    def _self_attention(self, hidden: tf.Tensor, log_weights: tf.Tensor, layer: str) -> tf.Tensor:
        normalised = self._norm(hidden, f"{layer}.self_attn_layer_norm")
        query, key, value = (
            tf.transpose(_by_head(self._dense(normalised, f"{layer}.self_attn.{name}_proj")), (0, 2, 1, 3))
            for name in "qkv"
        )
        attention = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * HEAD_SIZE**-0.5 + log_weights)
        attended = tf.reshape(tf.transpose(attention @ value, (0, 2, 1, 3)), hidden.shape)
        return hidden + self._dense(attended, f"{layer}.self_attn.out_proj")

    def _cross_attention(self, hidden: tf.Tensor, memory: tf.Tensor, log_weights: tf.Tensor, layer: str) -> tf.Tensor:
        name = f"{layer}.encoder_attn"
        query = _by_head(self._dense(self._norm(hidden, f"{name}_layer_norm"), f"{name}.q_proj")) * HEAD_SIZE**-0.5
        probes = tf.einsum("bhs,whs->bhw", query, _by_head(self._frozen[f"{name}.k_proj.weight"]))
        pooled = tf.nn.softmax(tf.matmul(probes, memory, transpose_b=True) + log_weights) @ memory
        attended = tf.einsum("bhw,whs->bhs", pooled, _by_head(self._frozen[f"{name}.v_proj.weight"]))
        value = tf.reshape(attended, hidden.shape) + self._vector(f"{name}.v_proj.bias")
        return hidden + self._dense(value, f"{name}.out_proj")

    def _feed_forward(self, hidden: tf.Tensor, layer: str) -> tf.Tensor:
        wide = self._dense(self._norm(hidden, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return hidden + self._dense(_gelu(wide), f"{layer}.fc2")

    def _norm(self, hidden: tf.Tensor, name: str) -> tf.Tensor:
        centred = hidden - tf.reduce_mean(hidden, axis=-1, keepdims=True)
        scaled = centred * tf.math.rsqrt(tf.reduce_mean(centred * centred, axis=-1, keepdims=True) + 1e-5)
        return scaled * self._vector(f"{name}.weight") + self._vector(f"{name}.bias")

    def _dense(self, inputs: tf.Tensor, name: str) -> tf.Tensor:
        rows = tf.reshape(inputs, (-1, inputs.shape[-1]))
        product = rows @ self._frozen[f"{name}.weight"]
        down, up = (self.corrections.get(f"{name}.weight{suffix}") for suffix in LOW_RANK)
        if down is not None:
            product += rows @ down @ up
        if not name.endswith("k_proj"):
            product = tf.nn.bias_add(product, self._vector(f"{name}.bias"))
        return tf.reshape(product, (*inputs.shape[:-1], -1))

    def _vector(self, name: str) -> tf.Tensor:
        return self._frozen[name] + self.corrections[name]


def _by_head(tensor: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tensor, (*tensor.shape[:-1], -1, HEAD_SIZE))


def _gelu(inputs: tf.Tensor) -> tf.Tensor:
    """The tanh form, which is much the quicker here."""
    return tf.nn.gelu(inputs, approximate=True)
