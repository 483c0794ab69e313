"""Fits and measures each candidate family. Only the validation split may influence a model or the choice of one."""

import shutil
import time
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.custom.features import FEATURES
from earmark.custom.model import WindowNetwork
from earmark.errors import ModelError
from earmark.models.calibration import Calibration
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.discovery import Split
from earmark_training.custom.examples import Encoder, Examples, Mask, Preprocessing
from earmark_training.custom.families.registry import Family
from earmark_training.custom.families.task import Fitted, LossPoint, TrainingTask
from earmark_training.custom.graphs import joined
from earmark_training.custom.scoring import Logits, Predictions, calibrate
from earmark_training.custom.splits import hold_out
from earmark_training.custom.workspace import Workspace

_TIMED_WINDOWS = 5
_WHISPER_SAMPLES = 20 * RATE


class AccuracyPoint(NamedTuple):
    """A point of the learning curve of a model that has no steps."""

    recordings: int
    train_accuracy: float
    validation_accuracy: float


@dataclass(frozen=True)
class Outcome:
    family: str
    description: str
    head: Calibration
    validation_loss: float
    validation: Predictions
    test: Predictions
    grouped_accuracy: float
    random_accuracy: float
    """Like `grouped_accuracy`, on single windows; but after assigning the windows to the splits at random."""
    megabytes: float
    milliseconds: float
    """Of processor time, to score a second of sound."""
    history: tuple[LossPoint, ...]
    learning_curve: tuple[AccuracyPoint, ...]

    @property
    def best_step(self) -> int | None:
        return min(self.history, key=lambda point: point.validation_loss).step if self.history else None


class Candidate:
    def __init__(
        self, family: Family, dataset: Dataset, preprocessing: Preprocessing, steps: int, workspace: Workspace
    ) -> None:
        if (
            family.features == "whisper"
            and dataset.segmentation.window * dataset.segmentation.hop_samples > _WHISPER_SAMPLES
        ):
            raise ModelError("at this --rate, a --window holds more than Whisper can hear")
        self.family = family
        self._dataset, self._preprocessing, self._steps, self._workspace = dataset, preprocessing, steps, workspace
        self._frozen = family.pretrained.load() if family.pretrained else None
        self._identity = self._frozen and zlib.crc32(self._frozen)
        self._key = family.name, self._identity, dataset.recordings, preprocessing, steps * family.is_keras

    def outcome(self) -> Outcome:
        return self._workspace.cached("outcomes", self._key, self._measure)

    def final(self) -> Fitted:
        """Once it is chosen, a model may learn from the validation split too."""
        fitted = self._fit("final", self._in("train", "validation"), stop_at=self.outcome().best_step)
        return fitted._replace(graph=self._whole(fitted))

    def release_features(self) -> None:
        """Free the features' memory."""
        vars(self).pop("_examples", None)

    def _measure(self) -> Outcome:
        dataset, examples = self._dataset, self._examples
        fitted = self._fit("grouped", self._in("train"), self._in("validation"))
        validation, test = (
            Logits.of(fitted.graph, examples[self._in(split)].clean) for split in ("validation", "test")
        )
        head, loss = calibrate(validation)
        graph = self._whole(fitted)
        return Outcome(
            family=self.family.name,
            description=self.family.description,
            head=head,
            validation_loss=loss,
            validation=validation.predictions(head, rows := dataset.rows("validation"), dataset.truth(rows)),
            test=test.predictions(head, rows := dataset.rows("test"), dataset.truth(rows)),
            grouped_accuracy=test.accuracy,
            random_accuracy=self._random_split_accuracy(),
            megabytes=len(graph) / 1e6,
            milliseconds=self._milliseconds(graph),
            history=fitted.history,
            learning_curve=() if self.family.is_keras else self._learning_curve(fitted),
        )

    def _random_split_accuracy(self) -> float:
        """Each class gives the same number of windows to each split as before, whatever their source."""
        examples, rng = self._examples, np.random.default_rng(self._preprocessing.seed)
        windows = examples.clean
        splits = np.array([recording.split for recording in self._dataset.recordings])[windows.recordings]
        for label in range(len(self._dataset.labels)):
            splits[windows.labels == label] = rng.permutation(splits[windows.labels == label])
        shuffled = splits[examples.windows]
        fitted = self._fit("random", shuffled == "train", shuffled == "validation")
        return Logits.of(fitted.graph, examples[shuffled == "test"].clean).accuracy

    def _learning_curve(self, whole: Fitted) -> tuple[AccuracyPoint, ...]:
        """With all the train split's sources, half of them and a quarter."""
        examples, rng = self._examples, np.random.default_rng(self._preprocessing.seed)
        rows, fitted, points = self._dataset.rows("train"), whole, []
        while True:
            train = examples[np.isin(examples.recordings, rows)]
            scored = (train.clean, examples[self._in("validation")].clean)
            points.append(AccuracyPoint(len(rows), *(Logits.of(fitted.graph, own).accuracy for own in scored)))
            recordings = [self._dataset.recordings[row] for row in rows]
            dropped = np.array(hold_out([t.label for t in recordings], [t.source for t in recordings], 0.5, rng))
            if len(points) == 3 or not dropped.any():
                return tuple(reversed(points))
            rows = rows[~dropped]
            fitted = self._fit(f"{len(rows)} recordings", np.isin(examples.recordings, rows))

    def _fit(self, title: str, train: Mask, validation: Mask | None = None, stop_at: int | None = None) -> Fitted:
        def fit() -> Fitted:
            examples, checkpoints = self._examples, self._workspace.path("checkpoints", (self._key, title))
            task = TrainingTask(
                train=examples[train],
                classes=len(self._dataset.labels),
                seed=self._preprocessing.seed,
                title=f"Fitting {self.family.name} ({title})",
                checkpoints=checkpoints,
                steps=self._steps,
                validation=None if validation is None else examples[validation].clean,
                stop_at=stop_at,
            )
            fitted = self.family.fit(task)
            shutil.rmtree(checkpoints, ignore_errors=True)
            return fitted

        return self._workspace.cached("fits", (self._key, title), fit) if self.family.is_keras else fit()

    def _in(self, *splits: Split) -> Mask:
        return np.isin(self._examples.recordings, self._dataset.rows(*splits))

    @cached_property
    def _examples(self) -> Examples:
        extract, frozen = FEATURES[self.family.features], WindowNetwork(self._frozen) if self._frozen else None

        def encode(samples: Floats, rate: int) -> Floats:
            features = extract(samples, rate)
            if frozen:
                return frozen(features)
            return features.astype(np.float16) if len(features) > 1 else features  # Sequences are what fills memory.

        encoder = Encoder(self.family.features, encode, self._identity)
        return self._preprocessing.examples(self._dataset.recordings, self._dataset.labels, encoder, self._workspace)

    def _whole(self, fitted: Fitted) -> bytes:
        return joined(self._frozen, fitted.graph) if self._frozen else fitted.graph

    def _milliseconds(self, graph: bytes) -> float:
        network, segmentation = WindowNetwork(graph), self._dataset.segmentation
        noise = np.random.default_rng(0).standard_normal(segmentation.window * segmentation.hop_samples, np.float32)
        times = []
        for _ in range(_TIMED_WINDOWS):
            start = time.thread_time()
            network(FEATURES[self.family.features](noise, segmentation.rate))
            times.append(time.thread_time() - start)
        return 1000 * min(times) * HOPS_PER_SECOND / segmentation.window
