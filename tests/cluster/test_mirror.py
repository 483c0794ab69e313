"""Other replicas' events, as they come when NATS or a replica is in trouble: twice, late, or not at all."""

import asyncio
import functools
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from earmark import Settings
from earmark.cluster import relay, stream_records
from earmark.cluster.connection import LARGEST_PAYLOAD_BYTES
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names, token
from earmark.cluster.peers import LOST_AFTER_BEATS, Peers
from earmark.common.tasks import race
from earmark.events import EVENT, Decision, End, Segment, Start, Status, Update
from earmark.http.overview import send_overview
from earmark.http.routes.streams import streams
from earmark.publish.hub import KEEP_ENDED_SECONDS, QUEUE_LIMIT, Hub, Subscriber

COMMON = {"results": {}, "speech_seconds": 1, "mixed": False}
KINDS = {
    "start": Start(source="test", metadata={}, candidates=[]),
    "update": Update(speech=1, level=-20, **COMMON),
    "decision": Decision(language="es", confidence=1, reason="confident", **COMMON),
    "forgotten": Status(code="forgotten", message=""),
    "end": End(segments=[], languages={}, **COMMON),
}
EPOCH = datetime.now(UTC) - timedelta(days=1)


def call(kinds, stream="call", began=0):
    """Its events are a second apart."""
    return [
        KINDS[kind].model_copy(update={"stream": stream, "seq": seq, "at": EPOCH + timedelta(seconds=began + seq)})
        for seq, kind in enumerate(kinds.split())
    ]


class Replica:
    """The parts that need no connection. It is called `b`, so `a` is older."""

    def __init__(self):
        self.hub, self.feeds, self.announced, self.rereads = Hub(), {}, [], []
        self.hub.sinks.append(lambda event, text: self.announced.append(event.type))
        runner = SimpleNamespace(feed=self.feeds.get, settings=Settings())
        services = SimpleNamespace(hub=self.hub, runner=runner)
        self.mirror = Mirror(services)
        self.inbox = relay.Inbox(Names("test", "b"), services, self.mirror)
        self.peers = Peers("b", self.mirror, lambda: self.rereads.append(True))

    async def receive(self, replica, *events):
        """What a subscriber is told."""
        with self.hub.subscribed(subscriber := Subscriber()):
            subscriber.preface = ()
            for event in events:
                self.inbox.receive(replica, event.model_dump_json().encode())
            await asyncio.sleep(0)
        subscriber.close()
        return [EVENT.validate_json(text) async for _, text in subscriber]

    def beat(self, times, *others):
        for replica in (*others, "b") * times:
            self.peers.receive(replica, has_room=True)


def in_a_loop(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


@pytest.fixture
def replica():
    return Replica()


@in_a_loop
async def test_events_that_come_twice_or_out_of_order_are_told_once_and_in_order(replica):
    events = call("start update decision update end")
    assert await replica.receive("a", *reversed(events), *events) == events
    assert await replica.receive("a", *events) == []
    assert replica.announced == []


@in_a_loop
async def test_a_missed_decision_is_told_even_after_the_end(replica):
    start, update, decision, end = call("start update decision end")
    await replica.receive("a", start, end)
    assert await replica.receive("a", start, update, decision, end) == [decision]
    assert replica.hub.state("call").decision == decision


@pytest.mark.parametrize(("first", "then", "standing"), [([1], [2], None), ([2], [1], None), ([3], [2], 3)])
@in_a_loop
async def test_forgetting_drops_only_an_earlier_decision(replica, first, then, standing):
    events = call("start decision forgotten decision")
    for seqs in ([0], first, then):
        await replica.receive("a", *(events[seq] for seq in seqs))
    assert replica.hub.state("call").decision == (standing and events[standing])


@pytest.mark.parametrize("other", ["a", "c"])
@in_a_loop
async def test_an_id_goes_to_the_stream_that_started_last(replica, other):
    old, new = call("start decision end"), call("start", began=10)
    await replica.receive("a", old[0])
    assert await replica.receive(other, *new) == new
    assert await replica.receive("a", *old) == []
    assert (replica.mirror.owner("call"), replica.hub.state("call").decision) == (other, None)


@in_a_loop
async def test_a_stream_of_our_own_is_never_touched(replica):
    theirs = call("start decision end")
    await replica.receive("a", theirs[0])
    replica.feeds["call"] = True
    replica.hub.publish(ours := call("start")[0])
    assert await replica.receive("a", *theirs) + await replica.receive("c", *call("start end", began=10**6)) == []
    replica.beat(2 * KEEP_ENDED_SECONDS)
    assert replica.hub.open["call"].latest() == (ours, None, None, None, None)


@pytest.mark.parametrize(("survivor", "announced"), [("a", []), ("c", ["status", "decision", "end"])])
@in_a_loop
async def test_only_the_oldest_survivor_announces_a_loss(replica, survivor, announced):
    await replica.receive("dead", *call("start"))
    await replica.receive(survivor, *call("start", "other"))
    replica.beat(1, "dead")
    replica.beat(LOST_AFTER_BEATS - 1, survivor)
    assert set(replica.hub.open) == {"call", "other"}
    replica.beat(1, survivor)
    assert (set(replica.hub.open), replica.announced) == ({"other"}, announced)


@in_a_loop
async def test_an_older_replica_that_died_too_is_not_relied_on(replica):
    await replica.receive("c", *call("start decision"))
    replica.beat(1, "a", "c")
    replica.beat(1, "a")
    replica.beat(LOST_AFTER_BEATS)
    assert replica.announced == ["status", "end"]


@in_a_loop
async def test_a_replica_that_was_only_cut_off_gets_its_streams_back(replica):
    events = call("start decision end")
    await replica.receive("a", events[0])
    replica.beat(2 + LOST_AFTER_BEATS)
    assert replica.hub.ended["call"].decision.language is None
    assert await replica.receive("a", events[0]) == []
    replica.beat(1, "a")
    assert replica.rereads
    assert await replica.receive("a", *events) == events


@in_a_loop
async def test_a_stream_whose_record_is_no_longer_renewed_is_ended(replica):
    renewed = call("start", "renewed")
    await replica.receive("a", *call("start"), *renewed)
    for _ in range(2):
        replica.beat(KEEP_ENDED_SECONDS, "a")
        await replica.receive("a", *renewed)
    assert set(replica.hub.open) == {"renewed"}


@in_a_loop
async def test_what_is_not_an_event_is_skipped(replica):
    start = call("start")[0]
    for data in (b"", b"\xff", b'{"v":2,"type":"start"}', start.model_dump_json(exclude={"at"}).encode()):
        replica.inbox.receive("a", data)
    assert await replica.receive("a", start) == [start]


@in_a_loop
async def test_updates_are_fetched_only_for_subscribers_and_only_so_many(replica, monkeypatch):
    monkeypatch.setattr(relay, "MOST_FOLLOWED", 2)
    replica.feeds["local"] = True
    subscribed = lambda *wants: replica.hub.subscribed(Subscriber(*wants))  # noqa: E731
    with subscribed(None, ["decision"]), subscribed("local"), subscribed("x" * 5000):
        assert replica.inbox.wanted() == set()
        with subscribed("named"), subscribed():
            assert replica.inbox.wanted() == {None}
            await replica.receive("a", *(call("start", stream)[0] for stream in "123"))
            assert replica.inbox.wanted() == {"named"}


@in_a_loop
async def test_a_page_gets_the_updates_of_the_stream_that_it_shows_however_many_are_open(replica, monkeypatch):
    monkeypatch.setattr(relay, "MOST_FOLLOWED", 2)
    await replica.receive("a", *(call("start", stream)[0] for stream in "123"))
    wanted = []

    def choices():
        for stream in "31":
            yield {"type": "websocket.receive", "text": str(replica.hub.overview.open[stream].key)}
            wanted.append(replica.inbox.wanted())
        yield {"type": "websocket.disconnect"}

    await send_overview(AsyncMock(receive=AsyncMock(side_effect=choices())), replica.hub)
    assert (wanted, replica.inbox.wanted()) == ([{"3"}, {"1"}], set())


@in_a_loop
async def test_more_open_streams_than_a_queue_holds_are_all_told_and_listed(replica):
    events = [event for number in range(QUEUE_LIMIT + 1) for event in call("start decision", str(number))]
    for event in events:
        replica.mirror.receive("a", event, "")
    with replica.hub.subscribed(subscriber := Subscriber(None, ["decision"])):
        subscriber.close()
        assert [text async for _, text in subscriber] == [event.model_dump_json() for event in events[1::2]]
    listed = json.loads("".join([piece async for piece in (await streams(replica)).body_iterator]))
    assert [state["stream"] for state in listed] == list(replica.hub.open)


@in_a_loop
async def test_a_server_that_stops_reading_costs_updates_first_and_bounded_memory():
    sent, stuck = [], asyncio.Event()

    async def publish(subject, data):
        sent.append(data)

    box, (update, decision) = relay.Outbox(Names("test")), call("update decision")
    sending = asyncio.create_task(box.send(SimpleNamespace(publish=publish, flush=lambda seconds: stuck.wait())))
    await asyncio.sleep(0)
    for event in [update] * relay.QUEUE_LIMIT + [decision] * relay.QUEUE_LIMIT:
        box.offer(event, event.type)
    stuck.set()
    await box.is_empty.wait()
    sending.cancel()
    assert sent == ["update"] * (relay.QUEUE_LIMIT // 2) + ["decision"] * (relay.QUEUE_LIMIT // 2)


@in_a_loop
async def test_after_a_long_outage_only_the_latest_records_are_written(monkeypatch):
    names, bucket = Names("test"), AsyncMock()
    monkeypatch.setattr(stream_records, "MOST_UNWRITTEN", 2)
    monkeypatch.setattr(stream_records, "open_bucket", AsyncMock(return_value=bucket))
    monkeypatch.setattr(stream_records.StreamRecords, "_read", lambda *_: asyncio.Event().wait())
    records = stream_records.StreamRecords(names, 1, print)
    for event in (event for stream in "123" for event in call("start end", stream)):
        records.offer(event, event.type.encode())
    await race(records.keep(Mock()), records.is_written.wait())
    written = {put.args[0]: stream_records.events_in(put.args[1]) for put in bucket.put.await_args_list}
    assert written == {names.record(stream): [b"start", b"end"] for stream in "23"}
    assert stream_records.events_in(records.record_of("1")) == []


def test_the_end_of_a_very_long_stream_keeps_its_latest_segments():
    segments = [Segment(start=second, end=second + 1, language="es", speaker="é" * 200) for second in range(10_000)]
    end = KINDS["end"].model_copy(update={"segments": segments})
    data = relay.payload(end, end.model_dump_json())
    kept = EVENT.validate_json(data).segments
    assert LARGEST_PAYLOAD_BYTES / 2 < len(data) <= LARGEST_PAYLOAD_BYTES
    assert kept == segments[-len(kept) :]


def test_any_text_is_one_word_of_its_own():
    assert token("call-42_B") == "call-42_B"
    assert token("a.b *>=\r\né") == "a=2Eb=20=2A=3E=3D=0D=0A=C3=A9"
