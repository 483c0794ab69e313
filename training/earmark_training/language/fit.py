"""The training loop, with checkpoints."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.random import Generator

from earmark.language.codes import CODES
from earmark.language.whisper import spectrogram
from earmark.probability import softmax
from earmark.units import RATE, Floats
from earmark_training.augment import augment
from earmark_training.command import log
from earmark_training.language.crops import Cropper, Utterance
from earmark_training.language.network import Look

_BATCH_SIZE = 12
_CHECKPOINT_STEPS = 50
_SECONDS = (0.9, 1.3, 2.0, 3.2)
_TELEPHONE_SHARE = 0.8
_LABEL_BONUS = 4.0


class Lessons:
    """Short crops in bad conditions, with what Whisper says of the whole, clean utterance, and the label."""

    def __init__(self, spoken: Sequence[Utterance], teacher_logits: Floats, noises: Sequence[Floats]) -> None:
        self._cropper, self._noises = Cropper(spoken), noises
        languages = [utterance.clip.language for utterance in spoken]
        labels = np.array(languages)[:, None] == np.array(CODES)
        self._targets = softmax(teacher_logits + _LABEL_BONUS * labels).astype(np.float32)
        counts = Counter(languages)
        odds = np.array([counts[language] ** -0.5 * (1 if language in CODES else 0.4) for language in languages])
        self._odds = odds / odds.sum()

    def draw(self, rng: Generator) -> tuple[Floats, Floats]:
        rows = rng.choice(len(self._odds), _BATCH_SIZE, p=self._odds)
        seconds = rng.choice(_SECONDS)
        crops = [augment(rng, self._cropper.crop(rng, row, seconds), self._noises, _TELEPHONE_SHARE) for row in rows]
        length = round(seconds * RATE)
        return np.array([spectrogram(np.pad(crop, (0, length))[:length]) for crop in crops]), self._targets[rows]


def fit(look: Look, lessons: Lessons, steps: int, checkpoints: Path, seed: int, rate: float = 1e-3) -> None:
    # Takes up how often each language is taught, so that the corrections need not. It is then dropped.
    frequency = tf.Variable(tf.zeros(len(CODES)))
    variables = [*look.corrections.values(), frequency]
    warmup = steps // 20
    schedule = keras.optimizers.schedules.CosineDecay(
        rate / 20, steps - warmup, alpha=0.02, warmup_target=rate, warmup_steps=warmup
    )
    optimizer = keras.optimizers.Adam(schedule, global_clipnorm=10.0)
    optimizer.build(variables)
    checkpoint = tf.train.Checkpoint(look=look, frequency=frequency, optimizer=optimizer)
    saver = tf.train.CheckpointManager(checkpoint, str(checkpoints), max_to_keep=1)
    saver.restore_or_initialize()

    def gradients(mel: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, look(mel) + 30 * frequency))
        return loss, tape.gradient(loss, variables)

    differentiate, descend = tf.function(gradients), tf.function(lambda slopes: optimizer.apply(slopes, variables))
    recent = []
    for step in range(int(optimizer.iterations) + 1, steps + 1):
        loss, slopes = differentiate(*map(tf.constant, lessons.draw(np.random.default_rng([seed, step]))))
        descend(slopes)
        recent.append(loss)
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            saver.save()
            log.info("step %d of %d: loss %.3f", step, steps, np.mean(recent))
            recent.clear()
