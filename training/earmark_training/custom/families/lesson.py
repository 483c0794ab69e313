"""What every family is given to learn from, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark_training.custom.examples import Examples


@dataclass(frozen=True)
class Lesson:
    taught: Examples
    classes: int
    seed: int
    # The rest concerns Keras networks alone.
    title: str = ""
    checkpoints: Path = Path()
    steps: int = 0
    watched: Examples | None = None
    """Training stops when these no longer gain."""
    stop_at: int | None = None
    """Without any to watch, the step that was best when there were."""

    def scaling(self) -> tuple[Floats, Floats]:
        """Each feature's mean and deviation, over the taught examples alone."""
        rows = self.taught.matrix()
        deviation = rows.std(axis=0, dtype=np.float64)
        # A feature that hardly varies here may yet vary elsewhere, and must not then drown the others.
        floor = 0.01 * np.median(deviation) + 1e-6
        return rows.mean(axis=0, dtype=np.float64).astype(np.float32), (deviation + floor).astype(np.float32)


class Progress(NamedTuple):
    step: int
    taught_loss: float
    watched_loss: float


class Fitted(NamedTuple):
    graph: bytes
    """From the examples' `features` to their `logits`."""
    history: tuple[Progress, ...] = ()
    keras: bytes | None = None
    """The network as a `.keras` file, if it is one."""
