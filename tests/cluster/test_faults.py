"""A replica is killed, NATS is killed, and a replica is stopped."""

import shutil
import signal
from contextlib import ExitStack

import pytest

from tests.cluster.support import about, calling, condition, enrol, following, local_streams, names, stored_names
from tests.support.daemon import PATIENCE, wait_for
from tests.telephony.callers import new_id


def outline(events):
    return [event.get("code") or event["type"] for event in events]


def assert_unbroken(caller):
    caller.hang_up()
    assert [event["seq"] for event in caller.events] == list(range(len(caller.events)))
    assert not caller.of(caller.stream, "status")


def test_killing_one_of_three_replicas_ends_only_its_own_calls(cluster, phrase, webhook):
    victim, *survivors = cluster.replicas
    enrol(victim, "Survivor", phrase["fr"] * 2)
    with ExitStack() as stack:
        subscribers = [stack.enter_context(following(replica)) for replica in survivors]
        callers = [stack.enter_context(calling(cluster.proxy, f"load-{number}")) for number in range(6)]
        assert [local_streams(replica) for replica in cluster.replicas] == [2, 2, 2]
        silent = stack.enter_context(calling(victim, "undecided"))
        for subscriber in subscribers:
            subscriber.wait_for("undecided", "start")
        for caller in callers:
            caller.keep_saying(phrase["it"])
        decisions = {caller.stream: subscribers[0].wait_for(caller.stream, "decision") for caller in callers}
        wait_for(lambda: all(cluster.nats.holds(one["at"].encode()) for one in decisions.values()), "their records")

        victim.process.kill()
        victim.process.wait()
        # At once, so HAProxy has not noticed yet, and the dead replica has the fewest connections.
        with calling(cluster.proxy, "new") as newcomer:
            assert newcomer.say(phrase["fr"])["language"] == "fr"
        shutil.rmtree(cluster.data_dir(0))
        cluster.mend()
        assert survivors[0].http.get(about("undecided", "/decision?wait=100&format=text")).text == "operator"

        wait_for(lambda: sum(caller.is_closed for caller in callers) == 2, "two calls to be cut off")
        lost = [caller for caller in callers if caller.is_closed]
        for subscriber in subscribers:
            for caller in (*lost, silent):
                subscriber.wait_for(caller.stream, "end")
                heard = subscriber.of(caller.stream)
                assert [event["seq"] for event in heard] == sorted({event["seq"] for event in heard})
                assert outline(subscriber.of(caller.stream, "status", "end")) == ["replica-lost", "end"]
            assert outline(subscriber.of("undecided")) == ["start", "replica-lost", "decision", "end"]
        for caller in callers:
            if caller not in lost:
                assert not any(subscriber.of(caller.stream, "status", "end") for subscriber in subscribers)
                assert_unbroken(caller)

    ended = sorted([*decisions, "undecided"])
    posted = lambda: sorted(event["stream"] for event in webhook.events if event["stream"] in ended)  # noqa: E731
    wait_for(lambda: set(posted()) == set(ended), "the webhooks")
    assert posted() == ended

    replacement = cluster.replicas[0]
    assert "Survivor" in names(replacement)
    for stream, decision in decisions.items():
        assert replacement.http.get(about(stream, "/decision?wait=100")).json() == decision


@pytest.mark.parametrize("disk", ["kept", "lost"])
def test_calls_and_enrolments_outlive_a_restart_of_nats(cluster, phrase, disk):
    here, there, yonder = cluster.replicas
    before, during, removed, lasting, brief = "Before", "During", "Removed", new_id(), new_id()
    for name, language in ((before, "fr"), (removed, "en")):
        enrol(here, name, phrase[language] * 2)
    wait_for(lambda: removed in stored_names(cluster, 2), "the voice to spread")

    with following(yonder) as subscriber, calling(here, lasting) as caller:
        subscriber.wait_for(lasting, "start")
        cluster.nats.kill()
        try:
            wait_for(lambda: all("no connection" in condition(one)["message"] for one in cluster.replicas), "the fault")
            assert all(replica.http.get("/readyz").is_success for replica in cluster.replicas)
            decision = caller.say(phrase["it"])
            with calling(there, brief) as other:
                other.say(phrase["en"])
                other.hang_up()
            enrol(there, during, phrase["it"] * 2)
            yonder.http.delete(f"/v1/speakers/{removed}").raise_for_status()
            assert yonder.http.post(about(lasting, "/forget")).status_code == 503
            if disk == "lost":
                shutil.rmtree(cluster.nats.folder)
        finally:
            cluster.nats.start()
        caller.keep_saying(phrase["it"])

        assert subscriber.wait_for(lasting, "decision") == decision
        subscriber.wait_for(brief, "end")
        assert subscriber.of(brief, "start", "decision", "end") == other.of(brief, "start", "decision", "end")
        for index in range(3):
            known = lambda index=index: {before, during, removed} & set(stored_names(cluster, index))  # noqa: E731
            wait_for(lambda known=known: known() == {before, during}, "the voices to agree")
        assert_unbroken(caller)
        subscriber.wait_for(lasting, "end")
        assert outline(subscriber.of(lasting, "start", "decision", "status", "end")) == ["start", "decision", "end"]


def test_a_stopping_replica_finishes_its_calls_and_gets_no_new_ones(cluster, phrase):
    leaving, staying, _ = cluster.replicas
    with following(staying) as subscriber, calling(leaving, "draining") as caller:
        leaving.process.terminate()
        wait_for(lambda: not leaving.http.get("/readyz").is_success, "it to begin stopping")
        with calling(cluster.proxy, "a"), calling(cluster.proxy, "b"), calling(cluster.proxy, "c"):
            assert local_streams(leaving) == 1
        wait_for(lambda: cluster.proxy.states() == ["DOWN", "UP", "UP"], "HAProxy to notice")
        decision = caller.say(phrase["fr"])
        assert_unbroken(caller)
        assert leaving.process.wait(PATIENCE) == 0
        assert subscriber.wait_for("draining", "end") == caller.events[-1]
    assert cluster.proxy.http.get(about("draining", "/decision?wait=100")).json() == decision


def test_without_nats_a_replica_says_that_it_cannot_tell_and_the_proxy_finds_the_one_that_can(cluster, phrase):
    here, there, _ = cluster.replicas
    with calling(here, earlier := new_id()) as caller:
        caller.say(phrase["fr"])
        caller.hang_up()
    wait_for(lambda: there.http.get(about(earlier)).json().get("end"), "the end")
    with calling(here, forgotten := new_id()) as caller, calling(here, unheard_of := new_id()) as other:
        caller.say(phrase["fr"])
        wait_for(lambda: caller.of(forgotten, "update")[-1]["time"] == 4, "the rest, which would be decided afresh")
        assert there.http.get(about(forgotten, "/decision?format=text")).text == "fr"
        cluster.nats.kill()
        try:
            here.http.post(about(forgotten, "/forget")).raise_for_status()
            other.say(phrase["it"])
            with calling(here, ended := new_id()) as brief:
                brief.say(phrase["en"])
                brief.hang_up()
            for stream in (forgotten, unheard_of, ended):
                for query in ("", "?format=text", "?wait=100"):
                    assert there.http.get(about(stream, f"/decision{query}")).status_code == 503
            assert there.http.post("/v1/twilio/route", data={"CallSid": ended}).status_code == 503
            assert "<Redirect>route<" in there.http.post("/v1/twilio/route?new=true", data={"CallSid": ended}).text
            assert [there.http.post(about(stream, "/forget")).status_code for stream in (ended, earlier)] == [503] * 2
            cluster.proxy.http.post(about(earlier, "/forget")).raise_for_status()
            assert here.http.get(about(earlier, "/decision?format=text")).text == "operator"
            for _ in cluster.replicas:
                assert cluster.proxy.http.get(about(unheard_of, "/decision?format=text")).text == "it"
                assert (
                    cluster.proxy.http.get(about(forgotten, "/decision?format=text")).raise_for_status().text
                    == "operator"
                )
                assert cluster.proxy.http.post("/v1/jambonz/route", json={"call_sid": ended}).json()[0]["name"] == "en"
        finally:
            cluster.nats.start()

        def answer(stream):
            response = there.http.get(about(stream, "/decision?format=text"))
            return response.is_success and response.text

        assert wait_for(lambda: answer(ended), "NATS") == "en"
        assert wait_for(lambda: answer(forgotten), "NATS") == "operator"


@pytest.mark.parametrize("action", ["/forget", "/expect"])
def test_a_replica_that_joins_later_does_not_give_a_decision_that_was_set_aside(cluster, phrase, action):
    newcomer, here, there = cluster.replicas
    newcomer.process.kill()
    newcomer.process.wait()
    with calling(here, stream := new_id()) as caller:
        caller.say(phrase["fr"])
        caller.hang_up()
    wait_for(lambda: there.http.get(about(stream)).json().get("end"), "the end")
    there.http.post(about(stream, action)).raise_for_status()
    here.process.terminate()
    here.process.wait(PATIENCE)
    cluster.mend()
    for replica in cluster.replicas:
        wait_for(lambda replica=replica: replica.http.get(about(stream)).is_success, "the record")
        assert replica.http.get(about(stream, "/decision")).status_code == 404


def test_a_frozen_replicas_decisions_are_given_once_it_counts_as_gone(cluster, phrase):
    frozen, there, _ = cluster.replicas
    with calling(frozen, stream := new_id()) as caller:
        caller.say(phrase["fr"])
        caller.hang_up()
    wait_for(lambda: there.http.get(about(stream)).json().get("end"), "the end")
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: there.http.get(about(stream, "/decision")).is_success, "the decision")
    finally:
        frozen.process.send_signal(signal.SIGCONT)
