"""The slow work of all streams waits in one queue, and the job with the earliest deadline goes first."""

from collections import OrderedDict
from collections.abc import Callable, Container, Hashable
from enum import Enum
from typing import Generic, NamedTuple, TypeVar

from earmark.common.units import HOPS_PER_SECOND
from earmark.policy.schedule import LONGEST_HOPS

Key = TypeVar("Key", bound=Hashable)


class Purpose(Enum):
    """Of a job. The value is how many seconds it may wait."""

    HOPS = -1 / HOPS_PER_SECOND
    """A batch of them is overdue from the start, so it never waits in the queue."""
    DECISION = 0
    END = 0.5
    CHECK = LONGEST_HOPS / HOPS_PER_SECOND
    """A live stream gives a check up when it is this late, so even under overload it overtakes no decision."""
    TRANSCRIPT = 2 * CHECK
    """Later than any check, but a flood of those cannot hold a transcript and its `end` back for ever."""


class _Waiting(NamedTuple):
    request: object
    since: float


class DeadlineQueue(Generic[Key]):
    """A key has at most one job, which is either waiting or running."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._waiting = {purpose: OrderedDict[Key, _Waiting]() for purpose in Purpose}
        """One purpose's jobs may all wait equally long, so the oldest of them is due first."""
        self._running: set[Key] = set()

    def update(self, key: Key, request: object, purpose: Purpose) -> None:
        """With what the key wants now, or None. An unchanged request keeps its place."""
        if (known := self._waiting[purpose].get(key)) and known.request is request:
            return
        for jobs in self._waiting.values():
            jobs.pop(key, None)
        if request is not None and key not in self._running:
            self._waiting[purpose][key] = _Waiting(request, self._clock())

    def start(self, purposes: Container[Purpose]) -> tuple[Key, Purpose] | None:
        """The next job for any of those. It is running until it is `finish`ed."""
        if not (waiting := [purpose for purpose, jobs in self._waiting.items() if jobs and purpose in purposes]):
            return None
        purpose = min(waiting, key=lambda purpose: self._oldest(purpose) + purpose.value)
        self._running.add(key := self._waiting[purpose].popitem(last=False)[0])
        return key, purpose

    @property
    def delay(self) -> float:
        """For how long the oldest job that a decision needs has been waiting."""
        return self._clock() - self._oldest(Purpose.DECISION) if self._waiting[Purpose.DECISION] else 0

    def finish(self, key: Key) -> None:
        self._running.remove(key)

    def _oldest(self, purpose: Purpose) -> float:
        return next(iter(self._waiting[purpose].values())).since
