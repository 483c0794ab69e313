"""Fits one family, and measures it. Only the validation part may influence a model or the choice of one."""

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
from earmark_training.custom.catalogue import Part
from earmark_training.custom.examples import Encoder, Examples, Hearing, Mask
from earmark_training.custom.families.choice import Family
from earmark_training.custom.families.lesson import Fitted, Lesson, Progress
from earmark_training.custom.graphs import joined
from earmark_training.custom.scoring import Answers, Logits, calibrate
from earmark_training.custom.splits import hold_out
from earmark_training.custom.study import Study
from earmark_training.custom.workshop import Workshop

_TIMED_WINDOWS = 5
_WHISPER_SAMPLES = 20 * RATE


class Growth(NamedTuple):
    """A point of the learning curve of a model that has no steps."""

    recordings: int
    taught_accuracy: float
    watched_accuracy: float


@dataclass(frozen=True)
class Outcome:
    family: str
    description: str
    head: Calibration
    validation_loss: float
    validation: Answers
    test: Answers
    grouped_accuracy: float
    random_accuracy: float
    """Like `grouped_accuracy`, on single windows; but after dealing the windows to the parts at random."""
    megabytes: float
    milliseconds: float
    """Of processor time, to score a second of sound."""
    history: tuple[Progress, ...]
    growth: tuple[Growth, ...]

    @property
    def best_step(self) -> int | None:
        return min(self.history, key=lambda point: point.watched_loss).step if self.history else None


class Contender:
    def __init__(self, family: Family, study: Study, hearing: Hearing, steps: int, workshop: Workshop) -> None:
        if (
            family.features == "whisper"
            and study.segmentation.window * study.segmentation.hop_samples > _WHISPER_SAMPLES
        ):
            raise ModelError("at this --rate, a --window holds more than Whisper can hear")
        self.family = family
        self._study, self._hearing, self._steps, self._workshop = study, hearing, steps, workshop
        self._frozen = family.pretrained.load() if family.pretrained else None
        self._identity = self._frozen and zlib.crc32(self._frozen)
        self._key = family.name, self._identity, study.takes, hearing, steps * family.is_keras

    def outcome(self) -> Outcome:
        return self._workshop.cached("outcomes", self._key, self._measure)

    def final(self) -> Fitted:
        """Once it is chosen, a model may learn from the validation part too."""
        fitted = self._fit("final", self._in("train", "validation"), stop_at=self.outcome().best_step)
        return fitted._replace(graph=self._whole(fitted))

    def rest(self) -> None:
        """Free the features' memory."""
        vars(self).pop("_examples", None)

    def _measure(self) -> Outcome:
        study, examples = self._study, self._examples
        fitted = self._fit("grouped", self._in("train"), self._in("validation"))
        validation, test = (Logits.of(fitted.graph, examples[self._in(part)].clean) for part in ("validation", "test"))
        head, loss = calibrate(validation)
        graph = self._whole(fitted)
        return Outcome(
            family=self.family.name,
            description=self.family.description,
            head=head,
            validation_loss=loss,
            validation=validation.answers(head, rows := study.rows("validation"), study.truth(rows)),
            test=test.answers(head, rows := study.rows("test"), study.truth(rows)),
            grouped_accuracy=test.accuracy,
            random_accuracy=self._random_split_accuracy(),
            megabytes=len(graph) / 1e6,
            milliseconds=self._milliseconds(graph),
            history=fitted.history,
            growth=() if self.family.is_keras else self._growth(fitted),
        )

    def _random_split_accuracy(self) -> float:
        """Each class deals the same number of windows to each part as before, whatever their source."""
        examples, rng = self._examples, np.random.default_rng(self._hearing.seed)
        windows = examples.clean
        parts = np.array([take.part for take in self._study.takes])[windows.takes]
        for label in range(len(self._study.labels)):
            parts[windows.labels == label] = rng.permutation(parts[windows.labels == label])
        dealt = parts[examples.windows]
        fitted = self._fit("random", dealt == "train", dealt == "validation")
        return Logits.of(fitted.graph, examples[dealt == "test"].clean).accuracy

    def _growth(self, whole: Fitted) -> tuple[Growth, ...]:
        """With all the training part's sources, half of them and a quarter."""
        examples, rng = self._examples, np.random.default_rng(self._hearing.seed)
        rows, fitted, points = self._study.rows("train"), whole, []
        while True:
            taught = examples[np.isin(examples.takes, rows)]
            scored = (taught.clean, examples[self._in("validation")].clean)
            points.append(Growth(len(rows), *(Logits.of(fitted.graph, own).accuracy for own in scored)))
            takes = [self._study.takes[row] for row in rows]
            dropped = np.array(hold_out([t.label for t in takes], [t.source for t in takes], 0.5, rng))
            if len(points) == 3 or not dropped.any():
                return tuple(reversed(points))
            rows = rows[~dropped]
            fitted = self._fit(f"{len(rows)} recordings", np.isin(examples.takes, rows))

    def _fit(self, title: str, taught: Mask, watched: Mask | None = None, stop_at: int | None = None) -> Fitted:
        def fit() -> Fitted:
            examples, checkpoints = self._examples, self._workshop.place("checkpoints", (self._key, title))
            lesson = Lesson(
                taught=examples[taught],
                classes=len(self._study.labels),
                seed=self._hearing.seed,
                title=f"Fitting {self.family.name} ({title})",
                checkpoints=checkpoints,
                steps=self._steps,
                watched=None if watched is None else examples[watched].clean,
                stop_at=stop_at,
            )
            fitted = self.family.fit(lesson)
            shutil.rmtree(checkpoints, ignore_errors=True)
            return fitted

        return self._workshop.cached("fits", (self._key, title), fit) if self.family.is_keras else fit()

    def _in(self, *parts: Part) -> Mask:
        return np.isin(self._examples.takes, self._study.rows(*parts))

    @cached_property
    def _examples(self) -> Examples:
        extract, frozen = FEATURES[self.family.features], WindowNetwork(self._frozen) if self._frozen else None

        def encode(samples: Floats, rate: int) -> Floats:
            features = extract(samples, rate)
            if frozen:
                return frozen(features)
            return features.astype(np.float16) if len(features) > 1 else features  # Sequences are what fills memory.

        encoder = Encoder(self.family.features, encode, self._identity)
        return self._hearing.examples(self._study.takes, self._study.labels, encoder, self._workshop)

    def _whole(self, fitted: Fitted) -> bytes:
        return joined(self._frozen, fitted.graph) if self._frozen else fitted.graph

    def _milliseconds(self, graph: bytes) -> float:
        network, segmentation = WindowNetwork(graph), self._study.segmentation
        noise = np.random.default_rng(0).standard_normal(segmentation.window * segmentation.hop_samples, np.float32)
        times = []
        for _ in range(_TIMED_WINDOWS):
            start = time.thread_time()
            network(FEATURES[self.family.features](noise, segmentation.rate))
            times.append(time.thread_time() - start)
        return 1000 * min(times) * HOPS_PER_SECOND / segmentation.window
