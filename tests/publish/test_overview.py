import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

from earmark.events import Decision, Status, Turn, Update
from earmark.history.names import renamed
from earmark.publish.overview import Overview
from tests.history.support import events_of


def call_in(overview, stream, key, at):
    start, *rest = events_of(stream, at=at, speaker="Ada")
    for event in (start, Status(stream=stream, code=f"fault-of-{key}", message="", at=at), *rest):
        overview.add(event.model_copy(update={"call": key}))


def opened(overview):
    overview.add(events_of("mic")[0])
    return overview.open["mic"]


def turn(start, speaker):
    return Turn(stream="mic", time=start + 1, start=start, end=start + 1, language=None, speaker=speaker)


def test_timelines_and_old_calls_are_kept_only_while_a_page_is_open_and_old_text_never():
    async def kept():
        overview = Overview(kept_seconds=0)
        with overview.shown():
            call_in(overview, "a", "1", datetime.now(UTC) - timedelta(hours=1))
            assert "secreto" in repr(vars(overview.recent[0]))
            overview.recent[0].spectra.append((0, b"secreto"))
            overview.expire()
            assert "secreto" not in repr(vars(overview.recent[0]))
            assert (overview.calls, len(overview.recent[0].progress(0)["moments"])) == ({"1"}, 1)
        overview.expire()
        assert not overview.calls
        call_in(overview, "b", "2", datetime.now(UTC))
        assert overview.recent[0].progress(0)["moments"] == []

    asyncio.run(kept())


def test_an_erased_call_goes_with_its_faults_though_its_id_was_used_again():
    overview = Overview(300)
    for key in "12":
        call_in(overview, "desk", key, datetime.now(UTC))
    overview.erase({"1"})
    assert ([view.start.call for view in overview.recent], [fault.call for fault in overview.faults]) == (["2"], ["2"])


def test_a_stream_keeps_only_its_last_minute():
    view = opened(overview := Overview(300))
    heard = {"stream": "mic", "speech_seconds": 0, "results": {}, "mixed": False}
    for hop in range(1, 3001):
        view.add_update(Update(time=hop / 10, speech=0, level=0, **heard), is_drawn=True)
        if hop % 100 == 0:
            overview.add(turn(hop / 10 - 1, "Ada"))
            overview.add(Decision(seq=hop, time=hop / 10, language="en", confidence=1, reason="changed", **heard))
    shown, moments = view.described(), view.progress(0)["moments"]
    assert (moments[0]["time"], shown["turns"][0].end, shown["decisions"][0].time) == (240.1, 240, 240)
    assert view.progress(view.moment_count - 2)["moments"] == moments[-2:]


def test_a_voice_has_its_new_name_in_what_comes_late():
    view = opened(overview := Overview(300))
    overview.add(turn(8, "unknown-1"))
    view.name_voice(partial(renamed, successors={"unknown-1": "Ada"}))
    for late in (turn(8.5, "unknown-1"), turn(20, "unknown-1")):
        overview.add(late)
    overview.revise(partial(renamed, successors={"Ada": "Bo"}))
    overview.add(turn(21, "Ada"))
    assert [one.speaker for one in view.described()["turns"]] == ["Bo", "Bo", "unknown-1", "Bo"]
