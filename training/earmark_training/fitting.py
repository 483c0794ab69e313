"""The gradient descent behind the shipped voice model and users' networks: seeded, and resumable."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.random import Generator

from earmark.errors import EarmarkError


def use_threads(threads: int) -> None:
    """TensorFlow takes the number only until it first runs."""
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)


@contextmanager
def writing_to(folder: Path | str) -> Iterator[None]:
    """TensorFlow and HDF5 report a full disk in their own ways, and at length."""
    try:
        yield
    except (tf.errors.OpError, OSError, RuntimeError) as error:
        causes = (os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES))
        if not (cause := next((cause for cause in causes if cause in str(error)), None)):
            raise
        raise EarmarkError(f"cannot write to {folder}: {cause}") from error


class Fitting:
    """AdamW, with a warm-up and a cosine decay. It starts from the last checkpoint, if there is one."""

    def __init__(
        self,
        loss: Callable[..., tuple[tf.Tensor, Any]],
        variables: Sequence[tf.Variable],
        steps: int,
        checkpoints: Path,
        **remembered: object,
    ) -> None:
        """`loss` gives what to minimise, and what `train_step` is to return. A checkpoint holds the `remembered`."""
        warmup = steps // 25
        schedule = keras.optimizers.schedules.CosineDecay(
            1e-4, steps - warmup, alpha=0.005, warmup_target=3e-3, warmup_steps=warmup
        )
        optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.1, global_clipnorm=5.0)
        optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
        optimizer.build(variables)
        checkpoint = tf.train.Checkpoint(optimizer=optimizer, **remembered)
        self._saver = tf.train.CheckpointManager(checkpoint, str(checkpoints), max_to_keep=1)
        self._saver.restore_or_initialize()
        self.done, self._steps = int(optimizer.iterations), steps

        def train_step(*inputs: Any) -> Any:
            with tf.GradientTape() as tape:
                total, outputs = loss(*inputs)
            optimizer.apply(tape.gradient(total, variables), variables)
            return outputs

        self.train_step = tf.function(train_step, autograph=False)

    def remaining_steps(self, seed: int) -> Iterator[tuple[int, Generator]]:
        """Each has randomness of its own, so a resumed run draws the batches that it would have drawn."""
        return ((step, np.random.default_rng([seed, step])) for step in range(self.done + 1, self._steps + 1))

    def save(self) -> None:
        with writing_to(self._saver.directory):
            self._saver.save()
