"""One model following one stream. Times are in hops."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias

import numpy as np

from earmark.audio.resample import Resampler
from earmark.custom.cutter import HOPS_AFTER, Cutter, level_db
from earmark.custom.model import CustomModel
from earmark.custom.window import new_window
from earmark.events import Result
from earmark.units import RATE, Floats

Original: TypeAlias = tuple[Floats, int]
"""A hop as it arrived, and its rate."""

_SOUND_LINGERS = 20
"""Silence is no class, so after this much of it a model for any sound has no answer."""


class _Opinion(NamedTuple):
    window: int
    length: int
    time: int
    logits: Future[Floats]


class Follower:
    def __init__(self, model: CustomModel) -> None:
        self._model, self._listening = model, model.card.listening
        self._cutter: Cutter[Floats] = Cutter(self._listening)
        self._resample: Resampler | None = None
        self._spare: Floats = np.zeros(0, np.float32)
        self._time = self._window_number = self._asked_length = 0
        self._first_of_turn = 0
        self._window = new_window(model)
        self._awaited: deque[_Opinion] = deque()
        self._recent: deque[_Opinion] = deque()
        """The latest on each recent window."""
        self._sum: Floats = np.zeros(len(model.card.labels))
        self._heard = 0
        self.result: Result | None = None

    def hear(self, hop: Floats, original: Original, is_speech: bool) -> None:
        self._time += 1
        if self._listening.rate != RATE:
            hop = self._at_own_rate(*original)
        floor = self._listening.silence_db
        self._take(self._cutter.hear(hop, is_speech if floor is None else bool(level_db(hop) > floor)))
        if self._cutter.quiet == HOPS_AFTER or self._window.has_grown_since(self._asked_length):
            self._ask()
        self._collect(until=self._time - self._window.delay)
        if floor is not None and self._cutter.quiet == _SOUND_LINGERS:
            self.forget()

    def begin_turn(self) -> None:
        """Someone else talks now. That is noticed late, so the window under way is theirs."""
        self._first_of_turn = self._window_number
        self._pool()

    def forget(self) -> None:
        self._take(self._cutter.cut())
        self.begin_turn()

    def conclude(self) -> Result | None:
        """For the whole stream: each window counts by its length."""
        self._take(self._cutter.cut())
        self._collect(until=self._time)
        self._cutter, self._spare = Cutter(self._listening), np.zeros(0, np.float32)  # They held the last audio.
        return self._model.result(self._sum / self._heard, self._heard) if self._heard else None

    def _at_own_rate(self, samples: Floats, rate: int) -> Floats:
        self._resample = self._resample or Resampler(rate, self._listening.rate)
        available = np.concatenate([self._spare, self._resample(samples)])
        hop, self._spare = np.split(available, [self._listening.hop_samples])
        return hop

    def _take(self, hops: Iterable[Floats | None]) -> None:
        for hop in hops:
            if hop is not None:
                self._window.add(hop)
            else:
                self._ask()
                self._window, self._asked_length = new_window(self._model), 0
                self._window_number += 1

    def _ask(self) -> None:
        if len(self._window) > self._asked_length:
            self._asked_length = len(self._window)
            self._awaited.append(_Opinion(self._window_number, len(self._window), self._time, self._window.logits()))

    def _collect(self, until: int) -> None:
        while self._awaited and self._awaited[0].time <= until:
            opinion, recent = self._awaited.popleft(), self._recent
            if recent and recent[-1].window == opinion.window:
                self._count(recent.pop(), -1)
            self._count(opinion, 1)
            recent.append(opinion)
            while recent[0].time <= opinion.time - self._listening.memory:
                recent.popleft()
            self._pool()

    def _pool(self) -> None:
        self.result = None
        if pooled := [opinion for opinion in self._recent if opinion.window >= self._first_of_turn]:
            lengths = [opinion.length for opinion in pooled]
            mean = np.average([opinion.logits.result() for opinion in pooled], axis=0, weights=lengths)
            self.result = self._model.result(mean, sum(lengths))

    def _count(self, opinion: _Opinion, sign: int) -> None:
        self._sum += sign * opinion.length * opinion.logits.result().astype(np.float64)
        self._heard += sign * opinion.length
