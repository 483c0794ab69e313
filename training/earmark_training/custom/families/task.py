"""What every family is given to train on, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from earmark.common.units import Floats
from earmark_training.custom.examples import Examples

Tail: TypeAlias = Literal["distance", "languages"] | None


@dataclass(frozen=True)
class TrainingTask:
    train: Examples
    classes: int
    seed: int
    labels: Sequence[str] = ()
    tail: Tail = None
    """What is to follow the logits, if the family can give it."""
    # The rest concerns Keras networks alone.
    title: str = ""
    checkpoints: Path = Path()
    steps: int = 0
    validation: Examples | None = None
    """Training stops when the loss on these no longer falls."""
    stop_at: int | None = None
    """With no validation examples, the step that was best in the run that had them."""

    def scaling(self) -> tuple[Floats, Floats]:
        """Each feature's mean and deviation, over the training examples alone."""
        rows = self.train.matrix()
        deviation = rows.std(axis=0, dtype=np.float64)
        # A feature that hardly varies here may yet vary elsewhere, and must not then drown the others.
        floor = 0.01 * np.median(deviation) + 1e-6
        return rows.mean(axis=0, dtype=np.float64).astype(np.float32), (deviation + floor).astype(np.float32)


class LossPoint(NamedTuple):
    step: int
    train_loss: float
    validation_loss: float


class Fitted(NamedTuple):
    graph: bytes
    """From the examples' `features` to their `logits`."""
    history: tuple[LossPoint, ...] = ()
    keras: bytes | None = None
    """The network as a `.keras` file, if it is one."""
