"""The training loop, with checkpoints."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from earmark.common.units import Floats
from earmark.language.codes import TOKEN_CODES
from earmark_training.command import log
from earmark_training.fitting import writing_to
from earmark_training.language.distillation import DistillationTargets
from earmark_training.language.network import TrainableWhisper

_BATCH_SIZE = 12
_CHECKPOINT_STEPS = 50
_TEMPERATURE = 2.0
"""Softened, the teacher also tells of the languages that the recordings lack (Hinton et al. 2015)."""
_LABEL_WEIGHT = 0.5


def fit(
    network: TrainableWhisper,
    shards: Sequence[DistillationTargets],
    noises: Sequence[Floats],
    steps: int,
    checkpoints: Path,
    seed: int,
    rate: float = 1e-3,
) -> None:
    # Takes up how often each language is a label, so that the corrections need not. It is then dropped.
    frequency = tf.Variable(tf.zeros(len(TOKEN_CODES)))
    variables = [*network.corrections.values(), frequency]
    warmup = steps // 20
    schedule = keras.optimizers.schedules.CosineDecay(
        rate / 20, steps - warmup, alpha=0.02, warmup_target=rate, warmup_steps=warmup
    )
    optimizer = keras.optimizers.Adam(schedule, global_clipnorm=10.0)
    optimizer.build(variables)
    checkpoint = tf.train.Checkpoint(network=network, frequency=frequency, optimizer=optimizer)
    saver = tf.train.CheckpointManager(checkpoint, str(checkpoints), max_to_keep=1)
    saver.restore_or_initialize()

    def gradients(mel: tf.Tensor, teacher_logits: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            logits = network(mel)
            soft = tf.nn.softmax_cross_entropy_with_logits(
                tf.nn.softmax(teacher_logits / _TEMPERATURE), logits / _TEMPERATURE
            )
            hard = -tf.reduce_sum(labels * tf.nn.log_softmax(logits + 30 * frequency), axis=1)
            loss = tf.reduce_mean(_TEMPERATURE**2 * soft + _LABEL_WEIGHT * hard)
        return loss, tape.gradient(loss, variables)

    differentiate, descend = tf.function(gradients), tf.function(lambda slopes: optimizer.apply(slopes, variables))
    recent = []
    for step in range(int(optimizer.iterations) + 1, steps + 1):
        rng = np.random.default_rng([seed, step])
        batch = shards[int(rng.integers(len(shards)))].draw(rng, _BATCH_SIZE, noises)
        loss, slopes = differentiate(*map(tf.constant, batch))
        descend(slopes)
        recent.append(loss)
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            with writing_to(saver.directory):
                saver.save()
            log.info("step %d of %d: loss %.3f", step, steps, np.mean(recent))
            recent.clear()
