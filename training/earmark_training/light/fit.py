"""Teaches the student Whisper's encodings and answers, and calibrates it on speakers that it never heard."""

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
from earmark_training.language.calibrate import fit_trust
from earmark_training.light import network
from earmark_training.light.lessons import Lessons

_BATCH_SIZE, _CHECKPOINT_STEPS, _SAMPLE = 32, 250, 1000
_LABEL_BONUS, _ENCODING_WEIGHT = 3.0, 10.0


def fit(lessons: Lessons, rows: np.ndarray, steps: int, checkpoints: Path, seed: int) -> keras.Model:
    features, encodings = lessons.features, lessons.encodings
    sample = encodings[rows[:_SAMPLE]].reshape(-1, encodings.shape[-1]).astype(np.float32)
    whitening = PCA(network.ENCODING_SIZE, whiten=True, svd_solver="covariance_eigh").fit(sample)
    languages = [clip.language for clip in lessons.clips]
    answers = softmax(lessons.logits + _LABEL_BONUS * (np.array(languages)[:, None] == TOKEN_CODES)).astype(np.float32)
    odds = _rarity(lessons, rows) ** 0.5
    odds /= odds.sum()
    # Added in training only, so that the logits do not learn how often each language is taught.
    frequency = np.log(odds @ answers[rows] + 1e-4).astype(np.float32)

    keras.utils.set_random_seed(seed)
    model = network.build(features[rows[:_SAMPLE]].std(axis=(0, 1, 2), dtype=float).astype(np.float32))

    def loss(heard: tf.Tensor, encoding: tf.Tensor, answer: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        guess, logits = model(heard, training=True)
        wrongness = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(answer, logits + frequency))
        total = _ENCODING_WEIGHT * tf.reduce_mean((guess - encoding) ** 2) + wrongness
        return total, total

    fitting = Fitting(loss, model.trainable_variables, steps, checkpoints, model=model)
    for step, rng in fitting.remaining_steps(seed):
        batch = rng.choice(rows, _BATCH_SIZE, p=odds)
        heard = features[batch, rng.integers(features.shape[1], size=_BATCH_SIZE)].astype(np.float32)
        taught = whitening.transform(np.concatenate(encodings[batch], dtype=np.float32))
        total = fitting.learn(heard, taught.reshape(_BATCH_SIZE, -1, network.ENCODING_SIZE), answers[batch])
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            fitting.save()
            log.info("step %d of %d: loss %.3f", step, steps, total)
    return model


def calibrate(model: keras.Model, lessons: Lessons, rows: np.ndarray) -> LogitScale | None:
    rows = np.array([row for row in rows if lessons.clips[row].language in TOKEN_CODES], int)
    if not len(rows):
        return None
    is_right = np.array([[are_close(lessons.clips[row].language, code) for code in TOKEN_CODES] for row in rows])
    lengths = range(1, lessons.features.shape[2] // FRAMES_PER_SECOND + 1)
    heard = (lessons.features[rows, 0, : seconds * FRAMES_PER_SECOND].astype(np.float32) for seconds in lengths)
    logits = np.concatenate([model(features)[1] for features in heard])
    weights = np.tile(_rarity(lessons, rows), len(lengths))
    return fit_trust(logits, np.repeat(lengths, len(rows)).astype(float), np.tile(is_right, (len(lengths), 1)), weights)


def _rarity(lessons: Lessons, rows: np.ndarray) -> Floats:
    counts = Counter(lessons.clips[row].language for row in rows)
    return np.array([1 / counts[lessons.clips[row].language] for row in rows])
