"""A voice that is enrolled on one replica is known on all."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from earmark.speakers.store import Store
from tests.cluster.support import about, calling, enrol, names, open_streams, page_on, stored_names
from tests.support.daemon import run, wait_for


def test_a_voice_is_named_renamed_and_erased_everywhere(cluster, speech):
    here, there, yonder = cluster.replicas
    name = "Carlo / *.> è"
    enrol(here, name, speech["it"])
    assert name in names(there)
    with calling(there, "carlo") as caller:
        caller.keep_saying(speech["it"])
        caller.say(speech["it"][:32_000])
        wait_for(lambda: caller.of("carlo", "update")[-1]["results"]["speaker"]["top"] == name, "him to be named")

    with Store(cluster.data_dir(1) / "speakers.sqlite").reading() as contents:
        evidence = contents.voiceprint(name).evidence.tobytes()
    shared = base64.urlsafe_b64encode(evidence)[:200]
    wait_for(lambda: cluster.nats.holds(shared), "NATS to write it")

    there.http.patch("/v1/speakers", params={"name": name}, json={"new_name": "Carlo"}).raise_for_status()
    assert {name, "Carlo"} & set(names(yonder)) == {"Carlo"}
    yonder.http.delete("/v1/speakers/Carlo").raise_for_status()
    assert "Carlo" not in names(here)
    for index in range(3):
        wait_for(lambda index=index: "Carlo" not in stored_names(cluster, index), "the removal")
        assert evidence[:200] not in (cluster.data_dir(index) / "speakers.sqlite").read_bytes()
    wait_for(lambda: not cluster.nats.holds(shared) and not cluster.nats.holds(b'"name":"Carlo'), "NATS to erase it")


def test_simultaneous_enrolments_of_one_name_add_up(cluster, speech):
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda replica: enrol(replica, "June", speech["fr"]), cluster.replicas))
    once = min(answer["seconds"] for answer in answers)
    for replica in cluster.replicas:
        assert replica.http.get("/v1/speakers/June").json()["seconds"] == pytest.approx(3 * once, abs=0.3)
        assert "June (2)" not in names(replica)


def test_a_voice_on_another_replicas_call_is_enrolled_and_the_command_line_removes_it(cluster, speech, tmp_path):
    def is_named(page):
        views = [view for news in page.events for view in news["changed"] if view["start"]["stream"] == "allison"]
        return views and "Live" in str(views[-1]["update"])

    here, there, _ = cluster.replicas
    with page_on(there) as page, calling(here, "allison") as caller:
        caller.say(speech["en"])
        wait_for(lambda: caller.of("allison", "update")[-1]["time"] > 7.5, "her to be heard")
        wait_for(lambda: "allison" in open_streams(there), "the call")
        voice = caller.of("allison", "update")[-1]["results"]["speaker"]["top"]
        there.http.post(about("allison", "/speakers"), json={"voice": voice, "name": "Live"}).raise_for_status()
        wait_for(lambda: is_named(page), "another replica's page to name what she has already said")
    wait_for(lambda: "Live" in stored_names(cluster, 2), "the voice to spread")

    assert run("speakers", "remove", "Live", cwd=tmp_path, env={"EARMARK_DATA_DIR": str(cluster.data_dir(2))})[0] == 0
    wait_for(lambda: "Live" not in names(here), "the removal to spread")
