"""How busy the daemon is, and whether one more caller would get a decision on time."""

import math
import time
from collections.abc import Collection

from earmark.live.feed import Feed
from earmark.live.progress import Progress
from earmark.live.thread_pool import FAST, LATER, SLOW
from earmark.live.timing import Lag, LoopClock, Rate
from earmark.monitoring import metrics

_LATE_UPDATE_SECONDS, _LATE_SCORING_SECONDS = 0.5, 3.0
"""Beyond these, open calls suffer."""
_WHISPER_JOB_SECONDS, _SMALL_JOB_SECONDS = 0.1, 0.01
"""What a look is taken to cost until some have been timed."""
_PRIOR_JOBS, _REMEMBERED_JOBS = 20, 200
"""A call's first looks are its cheapest, so a few say little."""
_LATER_WEIGHT = 0.25
"""Later looks yield to first decisions, but still slow them."""

_JOBS_A_SECOND = 1.1
"""Of a caller who waits for a decision. It is set so that the calls admitted from a crowd are carried."""
_SILENT_SECONDS = 3.0
"""A caller who has said nothing for so long needs no looks for now."""
_MOST_LOOP_SHARE = 0.7
"""Of a core. A loop that is busier holds updates up."""
_CROWDED_SHARE, _CROWDED_SECONDS = 0.6, 2.0
"""A crowd keeps the load at its limit, which otherwise is a rare peak. So the limit is lower after a refusal."""
_FEWEST_STREAMS_A_CORE = 2
"""However slow the model is."""


class Load:
    def __init__(self, *, has_whisper: bool) -> None:
        self._update_lag, self._scoring_lag = Lag(_LATE_UPDATE_SECONDS), Lag(_LATE_SCORING_SECONDS)
        self._job_seconds, self._jobs = _WHISPER_JOB_SECONDS if has_whisper else _SMALL_JOB_SECONDS, _PRIOR_JOBS
        self._own_loop, self._other_threads, self._hops, self._live_hops = Rate(), Rate(), Rate(), Rate()
        self._loop_clock, self._refused_at = LoopClock(), -math.inf

    def note(self, progress: Progress) -> None:
        self._own_loop.add(*self._loop_clock.take())
        self._other_threads.add(*progress.loop_seconds)
        for job in progress.jobs:
            metrics.MODEL_CPU.labels(job.path).inc(job.cpu_seconds)
            if job.path in (SLOW, LATER):
                metrics.SCORING_SECONDS.observe(job.seconds)
            if job.path == FAST:
                self._other_threads.add(job.cpu_seconds)
            elif job.path == LATER:
                self._other_threads.add(_LATER_WEIGHT * job.cpu_seconds)
            elif job.path == SLOW:
                self._jobs = min(self._jobs + 1, _REMEMBERED_JOBS)
                self._job_seconds += (job.cpu_seconds - self._job_seconds) / self._jobs
        for seconds in progress.waits:
            self._scoring_lag.note(seconds)
        if progress.skipped_windows:
            metrics.WINDOWS_SKIPPED.inc(progress.skipped_windows)

    def note_update(self, delay: float, *, is_live: bool) -> None:
        self._hops.add(1)
        if is_live:
            self._live_hops.add(1)
            self._update_lag.note(delay)
            metrics.UPDATE_DELAY.observe(delay)

    def note_refusal(self) -> None:
        self._refused_at = time.monotonic()

    @property
    def is_late(self) -> bool:
        return self._update_lag.is_too_long or self._scoring_lag.is_too_long

    def would_be_late(self, feeds: Collection[Feed], more: int, cores: int) -> bool:
        """Whether the cores that every hop needs, and those that first decisions need, come to more than there are.

        Recordings and transcripts take what is left, and so do not count.
        """
        if len(feeds) + more <= _FEWEST_STREAMS_A_CORE * cores:
            return False
        live_share = self._live_hops.value / (self._hops.value or math.inf)
        loop, others = live_share * self._own_loop.value, live_share * self._other_threads.value
        deciding = (more + sum(map(is_deciding, feeds))) * _JOBS_A_SECOND * self._job_seconds
        share = _CROWDED_SHARE if time.monotonic() - self._refused_at < _CROWDED_SECONDS else 1
        return loop > _MOST_LOOP_SHARE or loop + others + deciding > share * cores


def is_deciding(feed: Feed) -> bool:
    """Whether its caller waits for a decision, and talks or is about to."""
    return feed.asked_at is not None and time.monotonic() < max(feed.asked_at, feed.spoke_at) + _SILENT_SECONDS
