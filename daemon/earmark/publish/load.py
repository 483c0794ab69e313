"""The wallboard's figures of the last few minutes."""

import time
from collections import deque
from typing import NamedTuple, TypeAlias

from prometheus_client import PROCESS_COLLECTOR

from earmark.monitoring import metrics

_STEP_SECONDS, _STEPS = 2, 90
_COLLECTORS = (PROCESS_COLLECTOR, metrics.WORKER_CPU, metrics.SCORING_SECONDS, metrics.WINDOWS_SKIPPED)

Figures: TypeAlias = dict[str, float | None]


class _Totals(NamedTuple):
    seconds: float
    cpu_seconds: float
    looks: float
    look_seconds: float
    skipped: float

    @classmethod
    def now(cls) -> "_Totals":
        samples = (sample for collector in _COLLECTORS for metric in collector.collect() for sample in metric.samples)
        total = {sample.name: sample.value for sample in samples}
        return cls(
            time.monotonic(),
            total.get("process_cpu_seconds_total", 0) + total["earmark_worker_cpu_seconds_total"],
            total["earmark_look_seconds_count"],
            total["earmark_look_seconds_sum"],
            total["earmark_looks_skipped_total"],
        )


class Load:
    def __init__(self) -> None:
        self.readings: deque[Figures] = deque(maxlen=_STEPS)
        """At most one for each `step` of time."""
        self.step = 0
        self._totals = _Totals.now()
        self._look_seconds: float | None = None

    def read(self, of_calls: Figures) -> None:
        """Takes a reading if one is due. `of_calls` is kept with it."""
        if (step := int(time.monotonic() / _STEP_SECONDS)) == self.step:
            return
        before, self._totals = self._totals, (now := _Totals.now())
        if now.looks > before.looks:
            self._look_seconds = (now.look_seconds - before.look_seconds) / (now.looks - before.looks)
        is_fresh = step - self.step <= 2  # Otherwise it would be the mean of all the time since a page last asked.
        cpu = (now.cpu_seconds - before.cpu_seconds) / (now.seconds - before.seconds) if is_fresh else None
        self.readings.append({"step": step, "cpu": cpu, "look": self._look_seconds, "skipped": now.skipped} | of_calls)
        self.step = step
