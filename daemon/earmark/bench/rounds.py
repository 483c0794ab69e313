"""Puts a number of calls on a daemon, and says how it went."""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import uvicorn
from pydantic import BaseModel

from earmark.bench.caller import Call, Talk, place
from earmark.bench.daemon import DaemonProcess

LATE_MS = 150
_COLUMNS = {
    "calls": "{calls}",
    "refused": "{refused}",
    "lost": "{lost_updates}",
    "delay p50": "{median_delay_ms:.0f} ms",
    "delay p99": "{p99_delay_ms:.0f} ms",
    "decision": "{median_decision_seconds:.1f} s",
    "same language": "{same_language:.0%}",
    "skipped": "{skipped_looks}",
    "CPU/s": "{cpu_ms:.1f} ms",
    "memory": "{memory_mb:.0f} MB",
}
_NARROWEST = 8

HEADING = " ".join(title.rjust(_NARROWEST) for title in _COLUMNS)


class Round(BaseModel):
    calls: int
    refused: int
    lost_updates: int
    median_delay_ms: float
    p99_delay_ms: float
    median_decision_seconds: float
    same_language: float
    """The share of calls that end in the language that they get on an idle daemon."""
    skipped_looks: int
    cpu_ms: float
    """The daemon's, for each second of a call. Linux only, as is `memory_mb`."""
    model_cpu_ms: float
    memory_mb: float

    @property
    def was_carried(self) -> bool:
        return not self.refused and not self.lost_updates and self.p99_delay_ms <= LATE_MS


def unloaded_languages(daemon: DaemonProcess, talks: Sequence[Talk]) -> dict[Talk, str | None]:
    """Sent as recordings, of which no window is skipped."""
    return {talk: _together([place(daemon.port, talk, paced=False)])[0].language for talk in talks}


def play(daemon: DaemonProcess, talks: Mapping[Talk, str | None], count: int, ramp_seconds: float) -> Round:
    """`talks` come with their unloaded languages."""
    before = daemon.metrics()
    # At random, or every call's hops would end together.
    arrivals = np.random.default_rng(0).uniform(0, ramp_seconds, count)
    arrivals -= arrivals.min()
    calls = _together(place(daemon.port, talk, after=at) for talk, at in zip(cycle(talks), arrivals.tolist()))
    after = daemon.metrics()

    def spent(metric: str) -> float:
        return after[metric] - before[metric]

    taken = [call for call in calls if not call.was_refused]
    seconds = sum(call.talk.seconds for call in taken) or 1
    delays = [1000 * delay for call in taken for delay in call.delays]
    return Round(
        calls=count,
        refused=count - len(taken),
        lost_updates=sum(call.lost_updates for call in calls),
        median_delay_ms=_percentile(delays, 50),
        p99_delay_ms=_percentile(delays, 99),
        median_decision_seconds=_percentile([call.decided_after for call in taken if call.decided_after], 50),
        same_language=sum(call.language == talks[call.talk] for call in taken) / (len(taken) or 1),
        skipped_looks=round(spent("earmark_looks_skipped_total")),
        cpu_ms=1000 * spent("process_cpu_seconds_total") / seconds,
        model_cpu_ms=1000 * spent("earmark_model_cpu_seconds_total") / seconds,
        memory_mb=after["process_resident_memory_bytes"] / 1e6,
    )


def _together(calls: Iterable[Coroutine[Any, Any, Call]]) -> list[Call]:
    async def gathered() -> list[Call]:
        return await asyncio.gather(*calls)

    with asyncio.Runner(loop_factory=uvicorn.Config("", log_config=None).get_loop_factory()) as runner:
        return runner.run(gathered())


def _percentile(values: Sequence[float], percent: int) -> float:
    return float(np.percentile(values, percent)) if values else float("nan")


def row(played: Round) -> str:
    figures = played.model_dump()
    return " ".join(cell.format(**figures).rjust(max(len(title), _NARROWEST)) for title, cell in _COLUMNS.items())


def verdict(rounds: Sequence[Round]) -> str:
    standard = f"with none refused, no update lost and 99% of updates within {LATE_MS} ms"
    if carried := [played.calls for played in rounds if played.was_carried]:
        return f"Most calls carried {standard}: {max(carried)}."
    return f"No round was carried {standard}."
