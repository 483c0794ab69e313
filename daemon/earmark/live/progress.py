"""What a driver tells the runner, which may be in another process."""

from dataclasses import dataclass, field
from typing import NamedTuple

from earmark.common.units import Floats
from earmark.events import Event


class Job(NamedTuple):
    """A finished run of a model."""

    path: str
    cpu_seconds: float
    seconds: float


class TappedHop(NamedTuple):
    stream: str
    number: int
    samples: Floats


@dataclass(slots=True)
class Progress:
    """Since the last one."""

    events: list[Event] = field(default_factory=list)
    hops: list[TappedHop] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    """The seconds of audio for which each undecided caller's window waited."""
    skipped_windows: int = 0
    loop_seconds: tuple[float, float] = 0, 0
    """From the `LoopClock` of a worker."""
