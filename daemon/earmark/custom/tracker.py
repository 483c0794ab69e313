"""Users' models following one stream. Times are in hops."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias

import numpy as np

from earmark.audio.resample import Resampler
from earmark.common.units import RATE, Floats
from earmark.custom.model import CustomModel
from earmark.custom.segmenter import HOPS_AFTER, Segmenter, level_db
from earmark.custom.window import new_window
from earmark.events import Result, Results

Original: TypeAlias = tuple[Floats, int]
"""A hop as it arrived, and its rate."""

_SOUND_LINGERS = 20
"""Silence is no class, so after this much of it a model for any sound has no answer."""
log = logging.getLogger(__name__)


class _WindowScore(NamedTuple):
    window: int
    length: int
    time: int
    logits: Future[Floats]


class CustomTracker:
    def __init__(self, model: CustomModel) -> None:
        self._model, self._segmentation = model, model.card.segmentation
        self._segmenter: Segmenter[Floats] = Segmenter(self._segmentation)
        self._resample: Resampler | None = None
        self._spare: Floats = np.zeros(0, np.float32)
        self._time = self._window_number = self._asked_length = 0
        self._first_of_turn = 0
        self._window = new_window(model)
        self._awaited: deque[_WindowScore] = deque()
        self._recent: deque[_WindowScore] = deque()
        """The latest on each recent window."""
        self._sum: Floats = np.zeros(len(model.card.answers))
        self._hops = 0
        self.result: Result | None = None

    def update(self, hop: Floats, original: Original, is_speech: bool) -> None:
        self._time += 1
        if self._segmentation.rate != RATE:
            hop = self._at_own_rate(*original)
        floor = self._segmentation.silence_db
        self._take(self._segmenter.push(hop, is_speech if floor is None else bool(level_db(hop) > floor)))
        if self._segmenter.quiet == HOPS_AFTER or self._window.has_grown_since(self._asked_length):
            self._request_score()
        self._collect(until=self._time - self._window.delay)
        if floor is not None and self._segmenter.quiet == _SOUND_LINGERS:
            self.forget()

    @property
    def pending(self) -> Future[Floats] | None:
        """A score that the next `update` would have to wait for."""
        due = (score.logits for score in self._awaited if score.time <= self._time + 1 - self._window.delay)
        return next((logits for logits in due if not logits.done()), None)

    def begin_turn(self) -> None:
        """Someone else talks now. That is noticed late, so the window under way is theirs."""
        self._first_of_turn = self._window_number
        self._pool()

    def forget(self) -> None:
        self._take(self._segmenter.cut())
        self.begin_turn()

    def conclude(self) -> Result | None:
        """For the whole stream: each window counts by its length."""
        self._take(self._segmenter.cut())
        self._collect(until=self._time)
        self._segmenter, self._spare = (
            Segmenter(self._segmentation),
            np.zeros(0, np.float32),
        )  # They held the last audio.
        return self._model.result(self._sum / self._hops, self._hops) if self._hops else None

    def _at_own_rate(self, samples: Floats, rate: int) -> Floats:
        self._resample = self._resample or Resampler(rate, self._segmentation.rate)
        available = np.concatenate([self._spare, self._resample(samples)])
        hop, self._spare = np.split(available, [self._segmentation.hop_samples])
        return hop

    def _take(self, hops: Iterable[Floats | None]) -> None:
        for hop in hops:
            if hop is not None:
                self._window.add(hop)
            else:
                self._request_score()
                self._window, self._asked_length = new_window(self._model), 0
                self._window_number += 1

    def _request_score(self) -> None:
        if len(self._window) > self._asked_length:
            self._asked_length = len(self._window)
            self._awaited.append(
                _WindowScore(self._window_number, len(self._window), self._time, self._window.logits())
            )

    def _collect(self, until: int) -> None:
        while self._awaited and self._awaited[0].time <= until:
            score, recent = self._awaited.popleft(), self._recent
            if recent and recent[-1].window == score.window:
                self._count(recent.pop(), -1)
            self._count(score, 1)
            recent.append(score)
            while recent[0].time <= score.time - self._segmentation.memory:
                recent.popleft()
            self._pool()

    def _pool(self) -> None:
        self.result = None
        if pooled := [score for score in self._recent if score.window >= self._first_of_turn]:
            lengths = [score.length for score in pooled]
            mean = np.average([score.logits.result() for score in pooled], axis=0, weights=lengths)
            self.result = self._model.result(mean, sum(lengths))

    def _count(self, score: _WindowScore, sign: int) -> None:
        self._sum += sign * score.length * score.logits.result().astype(np.float64)
        self._hops += sign * score.length


class CustomTrackers:
    def __init__(self, models: Sequence[CustomModel]) -> None:
        self._trackers = {model.card.name: CustomTracker(model) for model in models}
        self._for_speech = [model.card.name for model in models if model.card.segmentation.is_for_speech]
        self.is_empty = not models
        self.results: Results = dict.fromkeys(self._trackers)
        """For what is being heard now."""
        self.failures: list[str] = []
        self.wake: Callable[[], object] | None = None
        self._watched: Future[Floats] | None = None

    def would_block(self) -> bool:
        """Whether `update` would wait for a model, if there is a `wake` to call when that is done."""
        if not (wake := self.wake):
            return False
        pending = next(filter(None, (tracker.pending for tracker in self._trackers.values())), None)
        if pending and pending is not self._watched:
            self._watched = pending
            pending.add_done_callback(lambda _: wake())
        return pending is not None

    def update(self, hop: Floats, original: Original, is_speech: bool, *, is_new_voice: bool) -> None:
        def update(name: str, tracker: CustomTracker) -> Result | None:
            if is_new_voice and name in self._for_speech:
                tracker.begin_turn()
            tracker.update(hop, original, is_speech)
            return tracker.result

        self.results = self._each(update)

    def forget(self) -> None:
        self.results = self._each(lambda _, tracker: tracker.forget())

    def conclude(self) -> Results:
        """For the whole stream. No audio is kept afterwards."""
        return self._each(lambda _, tracker: tracker.conclude())

    def _each(self, ask: Callable[[str, CustomTracker], Result | None]) -> Results:
        """A model that fails leaves this stream, and takes nothing else with it."""
        results: Results = dict.fromkeys(self.results)
        for name, tracker in list(self._trackers.items()):
            try:
                results[name] = ask(name, tracker)
            except Exception as error:
                log.exception("the model %s failed", name)
                self.failures.append(f"the model {name} failed, and has no more results here: {error}")
                del self._trackers[name]
        return results
