"""Which jobs get a thread, and how their outcomes come back."""

import os
import sys
import threading
from functools import partial
from types import SimpleNamespace

import pytest

from earmark.engine.engine import Job
from earmark.engine.jobs import Purpose
from earmark.live.threads import Threads
from tests.support.daemon import PATIENCE

HOPS, DECISION, END, CHECK, TRANSCRIPT = Purpose


class Backlog:
    """An engine with these jobs, which last until they are released."""

    def __init__(self, *purposes):
        self.waiting, self.started, self.release = [*purposes], [], threading.Event()

    def next_job(self, allowed):
        if purpose := next((one for one in self.waiting if one in allowed), None):
            self.waiting.remove(purpose)
            self.started.append(purpose)
            return Job(lambda: self.release.wait(PATIENCE), lambda outcome: None, purpose)
        return None


def with_one(job):
    waiting = [job]
    return SimpleNamespace(next_job=lambda allowed: waiting.pop() if waiting and job.purpose in allowed else None)


@pytest.mark.parametrize(
    ("count", "waiting", "started"),
    [
        (2, [CHECK, CHECK, DECISION], [CHECK, DECISION]),
        (2, [DECISION, END, DECISION], [DECISION, END]),
        (1, [TRANSCRIPT, TRANSCRIPT, DECISION], [TRANSCRIPT, DECISION]),
        (1, [CHECK, CHECK], [CHECK]),
        (4, [CHECK] * 4, [CHECK] * 3),
    ],
)
def test_what_can_wait_leaves_room_for_a_decision(count, waiting, started):
    engine = Backlog(*waiting)
    with Threads(count, lambda: None) as threads:
        threads.start_jobs(engine)
        engine.release.set()
    assert engine.started == started


def test_a_batch_of_hops_waits_for_no_other_job():
    engine, is_done = Backlog(DECISION, DECISION), threading.Event()
    with Threads(2, lambda: None) as threads:
        threads.start_jobs(engine)
        threads.start(is_done.set, lambda outcome: None)
        assert (is_done.wait(PATIENCE / 2), len(engine.started)) == (True, 2)
        engine.release.set()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread its own niceness")
@pytest.mark.parametrize(
    ("count", "purposes", "give_way"),
    [
        (1, [DECISION], [False]),
        (2, [TRANSCRIPT, CHECK, END], [True, True, False]),
        (3, [DECISION] * 3, [False, False, True]),
    ],
)
def test_an_urgent_job_gives_way_to_other_programs_only_on_the_last_core(count, purposes, give_way):
    done, own = threading.Semaphore(0), os.nice(0)
    with Threads(count, done.release) as threads:
        for _ in range(2):
            outcomes = {}
            for number, purpose in enumerate(purposes):
                threads.start_jobs(with_one(Job(partial(os.nice, 0), partial(outcomes.__setitem__, number), purpose)))
            assert all(done.acquire(timeout=PATIENCE / 2) for _ in purposes)
            threads.collect()
            assert [outcomes[number]() > own for number in sorted(outcomes)] == give_way


def test_a_thread_is_free_again_once_its_outcome_is_collected():
    engine, done = Backlog(DECISION, DECISION), threading.Event()
    engine.release.set()
    with Threads(1, done.set) as threads:
        threads.start_jobs(engine)
        done.wait(PATIENCE)
        assert [cost.purpose for cost in threads.collect()] == engine.started == [DECISION]
        threads.start_jobs(engine)
    assert not engine.waiting


def test_an_exception_goes_to_the_jobs_owner_and_costs_no_thread():
    outcomes, done = [], threading.Semaphore(0)
    with Threads(1, done.release) as threads:
        for work in (lambda: 1 / 0, threading.current_thread):
            threads.start_jobs(with_one(Job(work, outcomes.append, DECISION)))
            assert done.acquire(timeout=PATIENCE / 2)
            threads.collect()
    with pytest.raises(ZeroDivisionError):
        outcomes[0]()
    assert outcomes[1]() is not threading.current_thread()
