import asyncio
import threading

import pytest

from earmark.live.thread_pool import ThreadPool
from tests.support.daemon import PATIENCE


def outcomes_of(*jobs):
    """On one thread. Also returns how many workers were idle: with the jobs queued, then after each of them."""
    outcomes, idle, release = [], [], threading.Event()

    async def run():
        pool = ThreadPool("test", 1, tasks := asyncio.TaskGroup(), lambda cost: idle.append(pool.idle))
        with pool.executor:
            async with tasks:
                for job in jobs:
                    pool.start(lambda job=job: release.wait(PATIENCE) and job(), outcomes.append)
                idle.append(pool.idle)
                release.set()

    asyncio.run(run())
    return outcomes, idle


def test_a_worker_is_idle_as_soon_as_the_last_result_has_been_handed_over():
    outcomes, idle = outcomes_of(lambda: "first", lambda: "second")
    assert ([outcome() for outcome in outcomes], idle) == (["first", "second"], [0, 0, 1])


def test_a_jobs_exception_goes_to_its_owner_and_costs_no_worker():
    (failed, thread), idle = outcomes_of(lambda: 1 / 0, threading.current_thread)
    with pytest.raises(ZeroDivisionError):
        failed()
    assert (thread() is threading.current_thread(), idle[-1]) == (False, 1)


@pytest.mark.parametrize(("threads", "expected"), [(1, [0, 1]), (2, [0, 2]), (4, [2, 4])])
def test_an_urgent_job_keeps_two_threads_of_a_yielding_pool_idle_until_it_is_done(threads, expected):
    async def run():
        urgent = ThreadPool("urgent", 1, tasks := asyncio.TaskGroup(), lambda cost: None)
        later = ThreadPool("later", threads, tasks, lambda cost: None, yields_to=urgent)
        with urgent.executor:
            async with tasks:
                urgent.start(lambda: None, lambda outcome: None)
                meanwhile = later.idle
                await urgent.until_idle()
                return [meanwhile, later.idle]

    assert asyncio.run(run()) == expected
