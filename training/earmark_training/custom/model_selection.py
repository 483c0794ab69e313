"""Fits and measures each candidate family. The test part may influence neither a kept model nor the choice of one."""

import shutil
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import median_high
from typing import NamedTuple

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.custom.card import Novelty
from earmark.custom.features import FEATURES
from earmark.custom.model import WindowNetwork
from earmark.errors import ModelError
from earmark.models.calibration import Calibration
from earmark_training.custom.dataset import Dataset
from earmark_training.custom.examples import Beginnings, Encoder, Examples, Mask, Numbers, Preprocessing
from earmark_training.custom.families.registry import Family
from earmark_training.custom.families.task import Fitted, LossPoint, Tail, TrainingTask
from earmark_training.custom.graphs import joined
from earmark_training.custom.novelty import fit_novelty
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


class Round(NamedTuple):
    """Of a nested cross-validation: one part, which neither the model nor its `loss` has seen."""

    loss: float
    predictions: Predictions


@dataclass(frozen=True)
class Outcome:
    """What fits that are not kept say of a family."""

    head: Calibration
    novelty: Novelty | None
    validation_loss: float
    validation: Predictions
    """Each by the fit that had not heard it."""
    stop_at: int | None
    history: tuple[LossPoint, ...]
    learning_curve: tuple[AccuracyPoint, ...]
    """This and the history are of the first fold."""


class Final(NamedTuple):
    """The model that has learnt from all but the test part."""

    fitted: Fitted
    forced_accuracy: float
    """On the test part, had it always to name a class."""
    grouped_accuracy: float
    """On the test part's single windows."""
    random_accuracy: float
    """The same for another fit, after assigning the windows to the parts at random."""
    milliseconds: float
    """Of processor time, to score a second of sound."""


class Candidate:
    def __init__(
        self,
        family: Family,
        dataset: Dataset,
        preprocessing: Preprocessing,
        steps: int,
        tail: Tail,
        workspace: Workspace,
    ) -> None:
        segmentation = dataset.segmentation
        if family.features == "whisper" and segmentation.window * segmentation.hop_samples > _WHISPER_SAMPLES:
            raise ModelError("at this --rate, a --window holds more than Whisper can hear")
        if family.name == "adapted" and not segmentation.is_for_speech:
            raise ModelError("the language model can be adapted only to speech")
        self.family, self.tail = family, tail
        self._dataset, self._preprocessing, self._steps, self._workspace = dataset, preprocessing, steps, workspace
        self._frozen = family.pretrained.load() if family.pretrained else None
        self._identity = self._frozen and zlib.crc32(self._frozen)
        folds = [fold.tolist() for fold in dataset.folds]
        self._key = family.name, self._identity, dataset.recordings, folds, preprocessing, steps * family.is_keras, tail

    def outcome(self) -> Outcome:
        return self._workspace.cached("outcomes", self._key, self._validate)

    def final(self) -> Final:
        return self._workspace.cached("finals", self._key, self._finish)

    def rounds(self) -> list[Round]:
        """One for the test part, and one for each fold."""
        return self._workspace.cached("rounds", self._key, self._nest)

    def _validate(self) -> Outcome:
        dataset, logits, fits = self._dataset, [], []
        for number, fold in enumerate(dataset.folds, 1):
            rest = np.setdiff1d(dataset.development, fold)
            fits.append(self._fit(f"fold {number}", self._of(rest), self._of(fold), tail=self.tail))
            logits.append(self._logits(fits[-1], self._of(fold)))
        windows, rows = Logits.together(logits), np.sort(np.concatenate(dataset.folds))
        head, loss = calibrate(windows)
        steps = [min(fit.history, key=lambda point: point.validation_loss).step for fit in fits if fit.history]
        return Outcome(
            head=head,
            novelty=fit_novelty(windows, [*map(self._beginnings, fits, dataset.folds)])
            if self.tail == "distance"
            else None,
            validation_loss=loss,
            validation=windows.predictions(head, rows, dataset.truth(rows)),
            stop_at=median_high(steps) if steps else None,
            history=fits[0].history,
            learning_curve=() if self.family.is_keras else self._learning_curve(fits[0], dataset.folds[0]),
        )

    def _finish(self) -> Final:
        stop_at = self.outcome().stop_at
        fitted = self._fit("final", self._of(self._dataset.development), stop_at=stop_at, tail=self.tail)
        rows, graph = self._dataset.rows("test"), self._whole(fitted)
        windows = self._logits(fitted, self._of(rows))
        forced = windows.predictions(self.outcome().head, rows, self._dataset.truth(rows))
        accuracies = forced.accuracy, windows.accuracy, self._random_accuracy(stop_at)
        return Final(fitted._replace(graph=graph), *accuracies, self._milliseconds(graph))

    def _nest(self) -> list[Round]:
        """A fit without two parts serves the rounds of both."""
        dataset = self._dataset
        parts, everything = [dataset.rows("test"), *dataset.folds], np.arange(len(dataset.recordings))

        def without(*numbers: int) -> tuple[Fitted, Numbers]:
            held = dataset.can_be_held_out(np.sort(np.concatenate([parts[n] for n in numbers])), everything)
            return self._fit(f"without {numbers}", self._of(np.setdiff1d(everything, held))), held

        inner = defaultdict(list)
        for pair in combinations(range(len(parts)), 2):
            fitted, held = without(*pair)
            for outer, own in (pair, pair[::-1]):
                inner[outer].append(self._logits(fitted, self._of(np.intersect1d(parts[own], held))))
        rounds = []
        for outer in range(len(parts)):
            (fitted, held), is_heard = without(outer), any(len(logits.hops) for logits in inner[outer])
            head, loss = calibrate(Logits.together(inner[outer])) if is_heard else (Calibration(), 0)
            rounds.append(
                Round(loss, self._logits(fitted, self._of(held)).predictions(head, held, dataset.truth(held)))
            )
        return rounds

    def _random_accuracy(self, stop_at: int | None) -> float:
        """Each class gives as many windows to the test as before, whatever their source."""
        examples, rng = self._examples, np.random.default_rng(self._preprocessing.seed)
        windows = examples.clean
        is_tested = np.isin(windows.recordings, self._dataset.rows("test"))
        for label in range(len(self._dataset.labels)):
            is_tested[windows.labels == label] = rng.permutation(is_tested[windows.labels == label])
        fitted = self._fit("random", ~is_tested[examples.windows], stop_at=stop_at)
        return self._logits(fitted, is_tested[examples.windows]).accuracy

    def _learning_curve(self, whole: Fitted, fold: Numbers) -> tuple[AccuracyPoint, ...]:
        """With all the other sources, half of them and a quarter."""
        rng = np.random.default_rng(self._preprocessing.seed)
        rows, fitted, points = np.setdiff1d(self._dataset.development, fold), whole, []
        while True:
            points.append(AccuracyPoint(len(rows), *(self._logits(fitted, self._of(r)).accuracy for r in (rows, fold))))
            recordings = [self._dataset.recordings[row] for row in rows]
            dropped = np.array(hold_out([t.label for t in recordings], [t.source for t in recordings], 0.5, rng))
            if len(points) == 3 or not dropped.any():
                return tuple(reversed(points))
            rows = rows[~dropped]
            fitted = self._fit(f"{len(rows)} recordings", self._of(rows))

    def _fit(
        self, title: str, train: Mask, validation: Mask | None = None, stop_at: int | None = None, tail: Tail = None
    ) -> Fitted:
        def fit() -> Fitted:
            examples, checkpoints = self._examples, self._workspace.path("checkpoints", (self._key, title))
            task = TrainingTask(
                train=examples[train],
                classes=len(self._dataset.labels),
                seed=self._preprocessing.seed,
                labels=self._dataset.labels,
                tail=tail,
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

    def _of(self, rows: Numbers) -> Mask:
        return np.isin(self._examples.recordings, rows)

    def _logits(self, fitted: Fitted, examples: Mask) -> Logits:
        return Logits.of(fitted.graph, self._examples[examples].clean, len(self._dataset.labels))

    def _beginnings(self, fitted: Fitted, rows: Numbers) -> Logits:
        dataset = self._dataset
        recordings = [dataset.recordings[row] for row in rows]
        examples = Beginnings(dataset.segmentation).examples(recordings, dataset.labels, self._encoder, self._workspace)
        return Logits.of(fitted.graph, examples, len(dataset.labels))

    @cached_property
    def _examples(self) -> Examples:
        dataset = self._dataset
        return self._preprocessing.examples(dataset.recordings, dataset.labels, self._encoder, self._workspace)

    @cached_property
    def _encoder(self) -> Encoder:
        extract, frozen = FEATURES[self.family.features], WindowNetwork(self._frozen) if self._frozen else None

        def encode(samples: Floats, rate: int) -> Floats:
            features = extract(samples, rate)
            if frozen:
                return frozen(features)
            return features.astype(np.float16) if len(features) > 1 else features  # Sequences are what fills memory.

        return Encoder(self.family.features, encode, self._identity)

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
