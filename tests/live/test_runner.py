"""The runner and its driver in this process, with no language model."""

import asyncio

import numpy as np
import pytest

from earmark import Settings
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.errors import StreamRefusedError
from earmark.ingest.admission import CallAdmission
from earmark.ingest.options import CallOptions
from earmark.live.progress import Progress
from earmark.live.runner import Runner
from earmark.publish.hub import Hub
from earmark.telephony.parser import INBOUND, OUTBOUND, Open
from earmark.telephony.twilio import Twilio
from tests.support.daemon import PATIENCE
from tests.support.sounds import synthetic_english


@pytest.fixture
def play(tmp_path):
    def play(scene, **own):
        settings = Settings(data_dir=tmp_path, **own)
        runner = Runner(Models.for_voices(settings), settings, Hub())

        async def run():
            driving = asyncio.create_task(runner.driver.run())
            await asyncio.wait_for(scene(runner), PATIENCE)
            driving.cancel()

        asyncio.run(run())

    return play


async def end_of(runner, feed):
    feed.close()
    await runner.hub.wait_for(feed.id, "end", PATIENCE)
    return runner.hub.state(feed.id).end


@pytest.mark.parametrize("own", [{"line": "clinic"}, {"results": ("language",)}])
def test_a_leg_that_is_opened_apart_leaves_out_what_its_call_does(play, own):
    async def scene(runner):
        runner.open(StreamSpec("a", 16000, "test", **own))
        ends = []
        for name in ("a.outbound", "b.outbound"):
            await (feed := runner.open(CallOptions(()).spec(name, 16000, "test"))).write(synthetic_english(2))
            ends.append(await end_of(runner, feed))
        assert [bool(end.results["gender"] or end.results["speaker"]) for end in ends] == [False, True]

    play(scene, lines={"clinic": {"results": ["language"]}})


def test_an_outbound_leg_is_the_reference_of_each_caller_with_its_id_but_keeps_the_first_ones_key(play):
    async def scene(runner):
        outbound, first = (runner.open(CallOptions(()).spec(name, 16000, "test")) for name in ("a.outbound", "a"))
        assert (outbound.inbound, outbound.session) == (first, first.session)
        await end_of(runner, first)
        assert outbound.inbound is None
        second = runner.open(CallOptions(()).spec("a", 16000, "test"))
        assert outbound.inbound is second
        assert second.session.key != outbound.session.key

    play(scene)


def test_an_ended_call_cannot_pause_the_next_with_its_id(play):
    async def scene(runner):
        await end_of(runner, old := runner.open(StreamSpec("a", 16000, "test")))
        new = runner.open(StreamSpec("a", 16000, "test"))
        old.pause(is_paused=True)
        await new.write(synthetic_english(2))
        assert (await end_of(runner, new)).speech_seconds > 1

    play(scene)


def test_silent_calls_make_no_room_for_a_crowd(play):
    async def room(runner):
        feeds = []
        with pytest.raises(StreamRefusedError):  # noqa: PT012
            while True:
                runner.check_room()
                feeds.append(runner.open(StreamSpec(f"crowd-{len(feeds)}", 16000, "test")))
        for feed in feeds:
            await end_of(runner, feed)
        return len(feeds)

    async def scene(runner):
        before = await room(runner)
        for _ in range(150):
            await (feed := runner.open(StreamSpec("silent", 16000, "test"))).write(np.zeros(1600, np.float32))
            await end_of(runner, feed)
        assert await room(runner) < 1.5 * before

    play(scene)


def test_a_healthy_worker_does_not_hide_a_late_one(play):
    async def scene(runner):
        runner.open(StreamSpec("a", 16000, "test"))
        runner.deliver(Progress(queue_delay=60), late := object())
        runner.deliver(Progress(), object())
        with pytest.raises(StreamRefusedError, match="overloaded"):
            runner.check_room()
        runner.abandon(late)
        runner.deliver(Progress(), object())
        runner.check_room()

    play(scene)


def test_a_call_whose_second_leg_is_refused_keeps_neither(play):
    async def scene(runner):
        runner.hub.sinks.append(lambda *_: runner.stop_admitting())
        with pytest.raises(StreamRefusedError):
            await CallAdmission(runner.settings.calls, runner).connect(
                "a", Open("a", legs=(INBOUND, OUTBOUND)), Twilio()
            )
        await runner.until_idle()

    play(scene)
