"""The training loop, with checkpoints."""

import logging
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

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
    variables = [*model.trainable_variables, centres]
    warmup = steps // 25
    schedule = keras.optimizers.schedules.CosineDecay(
        1e-4, steps - warmup, alpha=0.005, warmup_target=3e-3, warmup_steps=warmup
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.1, global_clipnorm=5.0)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    optimizer.build(variables)
    checkpoint = tf.train.Checkpoint(model=model, centres=centres, optimizer=optimizer)
    saver = tf.train.CheckpointManager(checkpoint, str(checkpoints), max_to_keep=1)
    saver.restore_or_initialize()

    def learn(batch: Batch, state: tf.Tensor, margin: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            outputs = model([batch.vectors, state, batch.speech], training=True)
            parts = network.losses(outputs, batch, centres, margin)
            total = tf.reduce_sum(parts * network.LOSS_WEIGHTS)
        optimizer.apply(tape.gradient(total, variables), variables)
        return parts, outputs["state"]

    compiled = tf.function(learn)
    state = np.zeros((_BATCH_SIZE, network.STATE_SIZE), np.float32)
    recent = []
    for step in range(int(optimizer.iterations) + 1, steps + 1):
        rng = np.random.default_rng([seed, step])
        # A row mostly starts from the state that another voice left, as it will on a long stream.
        state = state * (rng.random((_BATCH_SIZE, 1)) > _FRESH_STATE_SHARE).astype(np.float32)
        margin = tf.constant(_MARGIN * min(1, 3 * step / steps), tf.float32)
        parts, state = compiled(sampler.draw(rng, _BATCH_SIZE), tf.convert_to_tensor(state), margin)
        recent.append(parts)
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            saver.save()
            means = np.mean(recent, axis=0)
            log.info("step %d of %d: speech %.3f, speaker %.3f, gender %.3f, age %.3f", step, steps, *means)
            recent.clear()
    return model
