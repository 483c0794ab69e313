"""How late the daemon is, and whether one more caller would get a decision on time."""

import time
from collections.abc import Collection

from earmark.engine.jobs import Purpose
from earmark.live.feed import Feed
from earmark.live.progress import Progress
from earmark.live.timing import Lag
from earmark.monitoring import metrics

_PATHS = {Purpose.HOPS: "fast", Purpose.DECISION: "look", Purpose.TRANSCRIPT: "transcript"}
"""As the metrics call them. The rest are `later-look`."""
_LATE_UPDATE_SECONDS, _LATE_WAIT_SECONDS = 0.5, 3.0
"""Beyond these, open calls suffer."""
_FULL_SECONDS = 0.11
"""The mean of each batch's slowest update, or of the queue's delay. A little more, and calls are served late."""
_WHISPER_SECONDS, _SMALL_MODEL_SECONDS, _REMEMBERED_DECISIONS = 0.12, 0.012, 50
"""The processor time of a first decision, until some have been timed."""
_HOPS_SHARE = 0.11
"""Of that time: what a second of an open call takes ahead of the queue. The ratio hardly depends on the machine."""
_LATE_DECISION_SECONDS, _BURST_SECONDS = 0.5, 1.25
"""So few calls that all their decisions take only the second time may come at once: callers seldom talk in unison."""
_CROWDED_SHARE, _CROWDED_SECONDS = 0.5, 2.0
"""A crowd keeps the queue at its limit, which otherwise is a rare peak. So fewer are let in after a refusal."""
_FEWEST_STREAMS_A_THREAD = 2
"""However slow the model is."""


class Load:
    def __init__(self, feeds: Collection[Feed], *, has_whisper: bool) -> None:
        """`feeds` is a view of the open streams."""
        self._feeds = feeds
        self._nearly_late, self._late = Lag(_FULL_SECONDS), Lag(_LATE_UPDATE_SECONDS)
        self._waits, self._queue_delay = Lag(_FULL_SECONDS), 0.0
        self._decision_seconds, self._spent = _WHISPER_SECONDS if has_whisper else _SMALL_MODEL_SECONDS, 0.0
        self._busy_until = self._crowded_until = 0.0
        """If the jobs of the calls that were let in had come at once."""

    def note(self, progress: Progress, queue_delay: float) -> None:
        """`queue_delay` is the longest of any driver's."""
        for cost in progress.costs:
            metrics.MODEL_CPU.labels(_PATHS.get(cost.purpose, "later-look")).inc(cost.cpu_seconds)
            if cost.purpose not in (Purpose.HOPS, Purpose.TRANSCRIPT):
                metrics.SCORING_SECONDS.observe(cost.seconds)
            if cost.purpose is Purpose.DECISION:
                self._spent += cost.cpu_seconds
        self._queue_delay = queue_delay
        self._waits.note(queue_delay)
        if progress.skipped_windows:
            metrics.WINDOWS_SKIPPED.inc(progress.skipped_windows)

    def note_updates(self, delays: Collection[float]) -> None:
        """Of live audio, that were published together."""
        for delay in delays:
            metrics.UPDATE_DELAY.observe(delay)
        if delays:
            self._nearly_late.note(max(delays))
            self._late.note(min(delays))

    @property
    def is_late(self) -> bool:
        """It is over as soon as nothing waits."""
        is_behind = self._late.is_too_long and any(feed.delay > _LATE_UPDATE_SECONDS for feed in self._feeds)
        return is_behind or (bool(self._feeds) and self._queue_delay > _LATE_WAIT_SECONDS)

    def note_decision(self) -> None:
        """A first one. The jobs since the one before are its share of the work."""
        self._decision_seconds += (self._spent - self._decision_seconds) / _REMEMBERED_DECISIONS
        self._spent = 0

    def note_arrival(self, streams: int, threads: int) -> None:
        """Calls that have gone are owed nothing."""
        now, each = time.monotonic(), self._service_seconds(streams, threads)
        self._busy_until = min(max(self._busy_until, now) + each, now + streams * each)

    def note_refusal(self) -> None:
        self._crowded_until = time.monotonic() + _CROWDED_SECONDS

    def would_be_late(self, streams: int, threads: int) -> bool:
        """A caller's jobs come only once they have talked, so the queue's delay is foreseen as well as measured."""
        if streams <= _FEWEST_STREAMS_A_THREAD * threads:
            return False
        is_few = streams * self._decision_seconds <= _BURST_SECONDS * threads
        is_foreseen = not is_few and self._busy_until - time.monotonic() > _LATE_DECISION_SECONDS
        return is_foreseen or self._nearly_late.is_too_long or self._waits.is_too_long

    def _service_seconds(self, streams: int, threads: int) -> float:
        """Of one call's decision, on the threads that the hops leave. With less than a third, updates are late."""
        free = max(threads - streams * _HOPS_SHARE * self._decision_seconds, threads / 3)
        return self._decision_seconds / free / (_CROWDED_SHARE if time.monotonic() < self._crowded_until else 1)
