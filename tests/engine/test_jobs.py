"""The order of the slow work, with the clock under the test's control."""

from types import SimpleNamespace

import pytest

from earmark.engine.jobs import DeadlineQueue, Purpose


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def queue(clock):
    return DeadlineQueue(lambda: clock.now)


def order(queue, purposes=Purpose):
    return [key for key, *_ in iter(lambda: queue.start([*purposes]), None)]


def test_jobs_that_come_together_go_by_how_long_they_may_wait(queue):
    for purpose in reversed(Purpose):
        queue.update(purpose.name, "job", purpose)
    assert order(queue) == ["HOPS", "DECISION", "END", "CHECK", "TRANSCRIPT"]


def test_a_stream_of_decisions_does_not_keep_a_call_from_ending(queue, clock):
    queue.update("ending", "job", Purpose.END)
    clock.now = 1
    queue.update("caller", "job", Purpose.DECISION)
    clock.now = 3
    assert (queue.delay, order(queue), queue.delay) == (2, ["ending", "caller"], 0)


def test_a_flood_of_checks_does_not_keep_a_transcript_waiting_for_ever(queue, clock):
    queue.update("text", "job", Purpose.TRANSCRIPT)
    started = []
    for clock.now in range(20):
        queue.update(clock.now, "job", Purpose.CHECK)
        started.append(queue.start([*Purpose])[0])
    assert "text" in started[1:]


def test_only_an_unchanged_request_keeps_its_place(queue, clock):
    for clock.now, (key, request) in enumerate([("a", 1), ("b", 1), ("c", 1), ("a", 2), ("b", 1), ("c", None)]):
        queue.update(key, request, Purpose.CHECK)
    assert order(queue) == ["b", "a"]


def test_a_key_has_one_job_at_a_time(queue):
    queue.update("a", 1, Purpose.CHECK)
    assert order(queue) == ["a"]
    queue.update("a", 2, Purpose.CHECK)
    assert order(queue) == []
    queue.finish("a")
    queue.update("a", 2, Purpose.CHECK)
    assert (order(queue, [Purpose.DECISION]), order(queue)) == ([], ["a"])
