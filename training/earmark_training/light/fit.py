"""Distils Whisper's encodings and posteriors into the student, and calibrates it on held-out speakers."""

from collections import Counter
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA

from earmark.common.units import FRAMES_PER_SECOND, Floats
from earmark.language.candidates import are_close
from earmark.language.codes import TOKEN_CODES
from earmark.models.calibration import LogitScale, softmax
from earmark_training.command import log
from earmark_training.fitting import Fitting
from earmark_training.language.calibrate import fit_scale
from earmark_training.light import network
from earmark_training.light.distillation import DistillationTargets

_BATCH_SIZE, _CHECKPOINT_STEPS, _SAMPLE = 32, 250, 1000
_LABEL_BONUS, _ENCODING_WEIGHT = 3.0, 10.0


def fit(targets: DistillationTargets, rows: np.ndarray, steps: int, checkpoints: Path, seed: int) -> keras.Model:
    features, encodings = targets.features, targets.encodings
    sample = encodings[rows[:_SAMPLE]].reshape(-1, encodings.shape[-1]).astype(np.float32)
    whitening = PCA(network.ENCODING_SIZE, whiten=True, svd_solver="covariance_eigh").fit(sample)
    languages = [clip.language for clip in targets.clips]
    posteriors = softmax(targets.logits + _LABEL_BONUS * (np.array(languages)[:, None] == TOKEN_CODES)).astype(
        np.float32
    )
    odds = _rarity(targets, rows) ** 0.5
    odds /= odds.sum()
    # Added in training only, so that the logits do not learn how often each language is drawn.
    frequency = np.log(odds @ posteriors[rows] + 1e-4).astype(np.float32)

    keras.utils.set_random_seed(seed)
    model = network.build(features[rows[:_SAMPLE]].std(axis=(0, 1, 2), dtype=float).astype(np.float32))

    def loss(inputs: tf.Tensor, encoding: tf.Tensor, posterior: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        predicted, logits = model(inputs, training=True)
        cross_entropy = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(posterior, logits + frequency))
        total = _ENCODING_WEIGHT * tf.reduce_mean((predicted - encoding) ** 2) + cross_entropy
        return total, total

    fitting = Fitting(loss, model.trainable_variables, steps, checkpoints, model=model)
    for step, rng in fitting.remaining_steps(seed):
        batch = rng.choice(rows, _BATCH_SIZE, p=odds)
        inputs = features[batch, rng.integers(features.shape[1], size=_BATCH_SIZE)].astype(np.float32)
        whitened = whitening.transform(np.concatenate(encodings[batch], dtype=np.float32))
        total = fitting.train_step(inputs, whitened.reshape(_BATCH_SIZE, -1, network.ENCODING_SIZE), posteriors[batch])
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            fitting.save()
            log.info("step %d of %d: loss %.3f", step, steps, total)
    return model


def calibrate(model: keras.Model, targets: DistillationTargets, rows: np.ndarray) -> LogitScale | None:
    rows = np.array([row for row in rows if targets.clips[row].language in TOKEN_CODES], int)
    if not len(rows):
        return None
    is_right = np.array([[are_close(targets.clips[row].language, code) for code in TOKEN_CODES] for row in rows])
    lengths = range(1, targets.features.shape[2] // FRAMES_PER_SECOND + 1)
    inputs = (targets.features[rows, 0, : seconds * FRAMES_PER_SECOND].astype(np.float32) for seconds in lengths)
    logits = np.concatenate([model(features)[1] for features in inputs])
    weights = np.tile(_rarity(targets, rows), len(lengths))
    return fit_scale(logits, np.repeat(lengths, len(rows)).astype(float), np.tile(is_right, (len(lengths), 1)), weights)


def _rarity(targets: DistillationTargets, rows: np.ndarray) -> Floats:
    counts = Counter(targets.clips[row].language for row in rows)
    return np.array([1 / counts[targets.clips[row].language] for row in rows])
