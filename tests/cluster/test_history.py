"""Each replica keeps its own calls, and any answers for all."""

import random
from datetime import UTC, datetime
from functools import partial

from earmark.history.callers import CallerStore
from earmark.history.store import HistoryStore
from tests.cluster.support import TOKEN, calling, page_on
from tests.history.support import events_of, keep, on_disk
from tests.support.daemon import listen, wait_for
from tests.telephony.callers import new_id


def test_one_query_covers_every_replica(cluster, phrase):
    mark, (here, there, _) = new_id(), cluster.replicas
    for index, language in enumerate(("en", "fr", "it")):
        with calling(cluster.replicas[index], f"{mark}-{language}") as caller:
            caller.say(phrase[language])
            caller.hang_up()
    first = here.http.get("/v1/calls", params={"q": mark, "limit": 2}).json()
    rest = there.http.get("/v1/calls", params={"q": mark, "cursor": first["next"]}).json()
    assert [call["language"] for call in first["calls"] + rest["calls"]] == ["it", "fr", "en"]
    assert (first.keys(), rest["next"]) == ({"calls", "next"}, None)
    assert here.http.get("/v1/calls/summary", params={"q": mark}).json()["all"]["calls"] == 3

    path = f"/v1/calls/{first['calls'][0]['key']}"
    with page_on(here) as near, page_on(there) as far:
        assert here.http.put(f"{path}/label", json={"language": "es"}).json()["label"] == "es"
        told = lambda page, index=-1: page.events[index]["history_changes"]  # noqa: E731
        wait_for(lambda: told(far) == told(near) > told(near, 0), "another replica's page to be told")
        assert far.events[-1]["other_replicas"] == 2
    assert there.http.get(path).json()["events"][-1]["type"] == "end"
    assert here.http.delete(path).status_code == 204
    assert not on_disk(cluster.data_dir(2), f"{mark}-it")
    assert there.http.get(path).status_code == 404
    assert [one.http.get(f"/v1/streams/{mark}-it").status_code for one in cluster.replicas] == [404] * 3


def test_audio_larger_than_a_message_comes_whole_and_a_replica_that_cannot_answer_is_owned_up_to(cluster):
    here = cluster.replicas[0]
    wav = random.Random(0).randbytes(3 << 20)
    (key,) = keep(HistoryStore(cluster.data_dir(1)), events_of("long", at=datetime.now(UTC)), wav=wav)
    assert here.http.get(f"/v1/calls/{key}/audio").content == wav
    file = HistoryStore(cluster.data_dir(1)).days()[0].path
    whole = file.read_bytes()
    file.write_bytes(b"damaged" * 999)
    page, one = here.http.get("/v1/calls?stream=long").json(), here.http.get(f"/v1/calls/{key}")
    file.write_bytes(whole)
    assert (page, one.status_code) == ({"calls": [], "next": None, "partial": True}, 503)


def test_every_replica_remembers_a_caller_and_one_that_was_away_does_not_bring_an_erased_one_back(cluster, phrase):
    def remembered(index):
        return CallerStore(cluster.data_dir(index), 1).recall("+15550123456")

    def outcome(index, mulaw):
        events = listen(cluster.replicas[index], [mulaw], f"rate=8000&encoding=mulaw&caller=15550123456&token={TOKEN}")
        return next((event["language"], event["reason"]) for event in events if event["type"] == "decision")

    assert outcome(0, phrase["fr"]) == ("fr", "confident")
    wait_for(lambda: remembered(1) == remembered(2) == "fr", "the memory to spread")
    assert outcome(1, b"\xff" * 800) == ("fr", "remembered")
    assert cluster.replicas[2].http.get("/v1/calls/report").json()["all"]["calls"] >= 2
    cluster.replicas[2].stop()
    erase = partial(cluster.replicas[0].http.delete, "/v1/calls?caller=%2B15550123456")
    wait_for(lambda: erase().is_success, "the others to do without it")
    assert cluster.replicas[1].http.get("/v1/calls?caller=15550123456").json()["calls"] == []
    cluster.mend()
    wait_for(lambda: [*map(remembered, range(3))] == [None] * 3, "the erasure to spread")
