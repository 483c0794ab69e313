"""The Keras network, and its losses."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from earmark.common.units import Floats
from earmark.events import AGES, GENDERS
from earmark.traits.model import STEP_FRAMES
from earmark_training.voice.batches import Batch

STATE_SIZE = 160
EMBEDDING_SIZE = 128
_MARGIN_SCALE = 24
_WRONG_LABELS = 0.02
"""Some stated genders are not how the voice sounds. Allowing for them keeps them from moving the boundary."""


def _block(inputs: keras.KerasTensor, units: int, name: str) -> keras.KerasTensor:
    projected = layers.Dense(units, use_bias=False, name=name)(inputs)
    normalised = layers.BatchNormalization(momentum=0.95, name=f"{name}_norm")(projected)
    return layers.ReLU()(normalised)


def build(mean: Floats, deviation: Floats) -> keras.Model:
    """Features and a state in; speech for each step, and the other outputs for the whole crop, out.

    Everything after the pooling is linear. So the exported graph gives those outputs step by step, and the
    engine can average them over any stretch of speech.
    """
    vectors = keras.Input((None, len(mean)))
    state = keras.Input((STATE_SIZE,))
    pooling_weights = keras.Input((None,))

    scaled = layers.Normalization(mean=mean, variance=deviation**2, name="scaling")(vectors)
    steps = layers.Reshape((-1, STEP_FRAMES * len(mean)))(scaled)
    sound = _block(_block(steps, 384, "spectrum"), 320, "sound")
    context, next_state = layers.GRU(STATE_SIZE, return_sequences=True, return_state=True, name="gru")(
        sound, initial_state=state
    )
    joined = layers.Concatenate()([sound, context])
    speech = layers.Dense(1, name="speech")(joined)[..., 0]
    traits = _block(_block(joined, 320, "voice"), 768, "traits")

    shares = pooling_weights / (ops.sum(pooling_weights, axis=1, keepdims=True) + 1e-3)
    pooled = ops.einsum("bt,btc->bc", shares, traits)
    pooled = layers.BatchNormalization(momentum=0.95, name="pooled_norm")(pooled)
    embedding = layers.Dense(EMBEDDING_SIZE, name="embedding")(layers.Dropout(0.1)(pooled))
    gender = layers.Dense(len(GENDERS), name="gender")(layers.Dropout(0.3)(pooled))
    age = layers.Dense(len(AGES), name="age")(layers.Dropout(0.5)(pooled))
    outputs = {"speech": speech, "gender": gender, "age": age, "embedding": embedding, "state": next_state}
    return keras.Model([vectors, state, pooling_weights], outputs)


def losses(outputs: dict[str, tf.Tensor], batch: Batch, centres: tf.Variable, margin: tf.Tensor) -> tf.Tensor:
    """Speech, speaker, gender and age. The speaker loss is an additive-margin softmax over `centres`."""
    speech = tf.nn.sigmoid_cross_entropy_with_logits(batch.speech, outputs["speech"])
    speakers = tf.one_hot(tf.cast(batch.speaker, tf.int32), centres.shape[0])
    cosines = tf.matmul(
        tf.nn.l2_normalize(outputs["embedding"], axis=1),
        tf.nn.l2_normalize(centres, axis=1),
        transpose_b=True,
    )
    classifications = (
        (speakers, tf.nn.log_softmax(_MARGIN_SCALE * (cosines - margin * speakers))),
        (batch.gender, tf.math.log(_WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * tf.nn.softmax(outputs["gender"]))),
        (batch.age, tf.nn.log_softmax(outputs["age"])),
    )
    rest = [-tf.reduce_sum(target * log_odds, axis=1) for target, log_odds in classifications]
    return tf.stack([tf.reduce_mean(loss) for loss in (speech, *rest)])


LOSS_WEIGHTS = np.array([6, 1, 1.5, 0.7], np.float32)
