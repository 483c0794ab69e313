"""What a driver tells the runner, which may be in another process."""

from dataclasses import dataclass, field
from typing import NamedTuple

from earmark.common.units import Floats
from earmark.engine.jobs import Purpose
from earmark.events import Event


class Cost(NamedTuple):
    """Of a finished job."""

    purpose: Purpose
    seconds: float = 0
    cpu_seconds: float = 0


class TappedHop(NamedTuple):
    stream: str
    number: int
    samples: Floats


@dataclass(slots=True)
class Progress:
    """Since the last one."""

    events: list[Event] = field(default_factory=list)
    hops: list[TappedHop] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    skipped_windows: int = 0
    queue_delay: float = 0
