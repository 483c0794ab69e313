"""What the voice model learns from at each step."""

import logging
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from earmark_training.fitting import Fitting
from earmark_training.voice import network
from earmark_training.voice.batches import Batch, Sampler

log = logging.getLogger(__name__)

_BATCH_SIZE = 64
_CHECKPOINT_STEPS = 250
_MARGIN = 0.2
_FRESH_STATE_SHARE = 0.3


def fit(sampler: Sampler, steps: int, checkpoints: Path, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    model = network.build(*sampler.scaling())
    centres = tf.Variable(tf.random.normal((sampler.speaker_classes, network.EMBEDDING_SIZE), stddev=0.05))

    def losses(batch: Batch, state: tf.Tensor, margin: tf.Tensor) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor]]:
        outputs = model([batch.vectors, state, batch.speech], training=True)
        parts = network.losses(outputs, batch, centres, margin)
        return tf.reduce_sum(parts * network.LOSS_WEIGHTS), (parts, outputs["state"])

    fitting = Fitting(losses, [*model.trainable_variables, centres], steps, checkpoints, model=model, centres=centres)
    state = np.zeros((_BATCH_SIZE, network.STATE_SIZE), np.float32)
    recent = []
    for step, rng in fitting.remaining_steps(seed):
        # A row mostly starts from the state that another voice left, as it will on a long stream.
        state = state * (rng.random((_BATCH_SIZE, 1)) > _FRESH_STATE_SHARE).astype(np.float32)
        margin = tf.constant(_MARGIN * min(1, 3 * step / steps), tf.float32)
        parts, state = fitting.train_step(sampler.draw(rng, _BATCH_SIZE), tf.convert_to_tensor(state), margin)
        recent.append(parts)
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            fitting.save()
            means = np.mean(recent, axis=0)
            log.info("step %d of %d: speech %.3f, speaker %.3f, gender %.3f, age %.3f", step, steps, *means)
            recent.clear()
    return model
