"""Fits a Keras network on balanced batches, with early stopping on the validation loss."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from earmark.common.units import Floats
from earmark_training.custom.examples import Examples
from earmark_training.custom.families.architectures import build, window_logits
from earmark_training.custom.families.network_graph import export
from earmark_training.custom.families.task import Fitted, LossPoint, TrainingTask
from earmark_training.custom.workspace import progress
from earmark_training.fitting import Fitting, writing_to

_BATCH_SIZE = 32
_CHECKS, _PATIENCE = 20, 6
_SMOOTHING = 0.05


def fit(family: str, task: TrainingTask) -> Fitted:
    keras.utils.set_random_seed(task.seed)
    train, validation = task.train, task.validation
    network = build(family, *task.scaling(), task.classes)
    rows = max(len(features) for examples in (train, validation or train) for features in examples.features)

    def losses(features: tf.Tensor, mask: tf.Tensor, labels: tf.Tensor, *, training: bool = False) -> tf.Tensor:
        logits = window_logits(network, features, mask, training=training)
        truth = tf.one_hot(labels, task.classes)
        return keras.losses.categorical_crossentropy(truth, logits, from_logits=True, label_smoothing=_SMOOTHING)

    def loss(*batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return (tf.reduce_mean(losses(*batch, training=True)),) * 2

    def validation_loss(examples: Examples) -> float:
        order = np.resize(np.arange(len(examples)), (-(-len(examples) // _BATCH_SIZE), _BATCH_SIZE))
        each = np.concatenate([measure(*_padded(examples[batch], rows)) for batch in order])
        return float(examples.weights @ each[: len(examples)])

    stopping, measure = _EarlyStopping(network), tf.function(losses, autograph=False)
    fitting = Fitting(loss, network.trainable_variables, task.steps, task.checkpoints, model=network, stopping=stopping)
    last, recent = task.stop_at or task.steps, []
    for step, rng in progress(fitting.remaining_steps(task.seed), task.title, last, fitting.done):
        if step > last or stopping.has_stalled:
            break
        recent.append(fitting.train_step(*_padded(train[rng.choice(len(train), _BATCH_SIZE, p=train.weights)], rows)))
        if step % -(-task.steps // _CHECKS) == 0 or step == last:
            if validation:
                stopping.record(LossPoint(step, float(np.mean(recent)), validation_loss(validation)), network)
            fitting.save()
            recent.clear()
    if validation:
        network.set_weights([weights.numpy() for weights in stopping.best_weights])
    return Fitted(export(network), stopping.history, _as_file(network))


class _EarlyStopping(tf.Module):  # type: ignore[misc]
    """What early stopping remembers, in variables so that a checkpoint holds it."""

    def __init__(self, network: keras.Model) -> None:
        self.best_weights = [tf.Variable(weights) for weights in network.get_weights()]
        self._points = tf.Variable(np.zeros((_CHECKS + 1, 3)))

    @property
    def history(self) -> tuple[LossPoint, ...]:
        return tuple(LossPoint(int(step), *losses) for step, *losses in self._points.numpy().tolist() if step)

    @property
    def has_stalled(self) -> bool:
        losses = [point.validation_loss for point in self.history]
        return len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > min(losses)

    def record(self, point: LossPoint, network: keras.Model) -> None:
        if all(point.validation_loss < earlier.validation_loss for earlier in self.history):
            for best, weights in zip(self.best_weights, network.get_weights(), strict=True):
                best.assign(weights)
        self._points[len(self.history)].assign(point)


def _padded(examples: Examples, rows: int) -> tuple[Floats, Floats, np.ndarray]:
    features = np.zeros((len(examples), rows, examples.features[0].shape[1]), np.float32)
    mask = np.zeros(features.shape[:2], np.float32)
    for number, own in enumerate(examples.features):
        features[number, : len(own)], mask[number, : len(own)] = own, 1
    return features, mask, examples.labels


def _as_file(network: keras.Model) -> bytes:
    with writing_to(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
        network.save(path := Path(folder, "network.keras"))
        return path.read_bytes()
