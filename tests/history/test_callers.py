"""Returning callers, their rights, labels from a switch, and backups."""

import csv
import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from earmark.errors import EarmarkError
from earmark.history.callers import CallerStore
from earmark.history.calls import Search
from earmark.history.store import HistoryStore
from earmark.service.backup import back_up, restore
from tests.history.support import events_of, keep, on_disk
from tests.support.daemon import NO_HURRY, Daemon, free_port, listen, metrics, patched, read_until, run, wait_for
from tests.telephony import wire

CONFIG = """languages = ["en", "fr", "it"]
calls.region = "GB"
callers.remember_days = 30
history.audio_seconds = 1
decision.deadline_seconds = 200
"""
SILENCE, NOW = b"\xff" * 4000, datetime.now(UTC)


def serving(folder, config=CONFIG):
    (folder / "config.toml").write_text(config)
    return Daemon(config=config, env={"EARMARK_DATA_DIR": str(folder / "data")}, command=patched(NO_HURRY))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="module")
def service(classifier, folder):
    with serving(folder) as daemon:
        yield daemon


def outcome(daemon, mulaw, caller, more=""):
    events = listen(daemon, wire.pieces(mulaw, 8000), f"rate=8000&encoding=mulaw&caller={caller}{more}")
    return next((event["language"], event["reason"]) for event in events if event["type"] == "decision")


def test_a_silent_caller_gets_their_earlier_language_and_clear_speech_overrules_it(service, prompts):
    assert outcome(service, SILENCE, "07700900001") == (None, "no-speech")
    assert outcome(service, prompts["fr"], "07700900001") == ("fr", "confident")
    assert outcome(service, SILENCE, "%2B447700900001") == ("fr", "remembered")
    assert outcome(service, prompts["it"], "07700900001") == ("it", "confident")
    assert outcome(service, SILENCE, "07700900001") == ("it", "remembered")
    assert outcome(service, SILENCE, "07700900001", "&languages=en,fr") == ("other", "remembered")
    assert service.http.get("/v1/calls/report").json()["other_languages"] == {}
    assert outcome(service, prompts["it"], "07700900001", "&languages=en,fr")[0] == "other"
    assert outcome(service, SILENCE, "07700900001") == ("it", "remembered")


def test_a_label_that_is_taken_off_is_forgotten(service):
    outcome(service, SILENCE, "07700900011", "&label=fr&stream=slip")
    service.http.put("/v1/streams/slip/label", json={"language": None}).raise_for_status()
    assert outcome(service, SILENCE, "07700900011") == (None, "no-speech")


def test_an_open_call_that_is_erased_teaches_nothing(classifier, prompts, tmp_path):
    port = free_port()
    (tmp_path / "config.toml").write_text(config := f"port = {port}\nhistory.days = 0\n{CONFIG}")
    with Daemon(
        config=config, port=port, env={"EARMARK_DATA_DIR": str(tmp_path / "data")}, command=patched(NO_HURRY)
    ) as daemon:
        with daemon.connect("/v1/listen?rate=8000&encoding=mulaw&caller=07700900012") as call:
            read_until(call, "start")
            assert run("calls", "delete", "--caller", "07700900012", cwd=tmp_path)[0] == 0
            call.send(prompts["fr"])
            read_until(call, "decision")
        assert outcome(daemon, SILENCE, "07700900012") == (None, "no-speech")


def test_a_withheld_number_is_never_remembered(service, prompts):
    outcome(service, prompts["fr"], "anonymous")
    assert outcome(service, SILENCE, "anonymous") == (None, "no-speech")


def test_nobody_is_remembered_by_default(daemon, prompts):
    outcome(daemon, prompts["fr"], "07700900002")
    assert outcome(daemon, SILENCE, "07700900002") == (None, "no-speech")


def test_a_label_teaches_the_next_call_and_not_its_own_and_is_counted(service, prompts, folder):
    assert outcome(service, SILENCE, "07700900003", "&label=French&stream=early") == (None, "no-speech")
    assert outcome(service, prompts["en"], "07700900004", "&stream=late") == ("en", "confident")
    assert outcome(service, prompts["it"], "07700900005", "&stream=sheet") == ("it", "confident")
    assert service.http.put("/v1/streams/late/label", data={"language": "it"}).status_code == 204
    assert service.http.put("/v1/streams/nobody/label", data={"language": "it"}).status_code == 404
    (folder / "labels.csv").write_text("Week 1\n\nID;Language\nsheet;Italian\nlost;en\nblank;\n")
    for way in ((), ("--url", service.url)):
        status, output, errors = run("calls", "labels", "labels.csv", *way, cwd=folder)
        assert (status, output, "lost" in errors) == (1, "Calls labelled: 1 of 2.\n", True)
    assert [outcome(service, SILENCE, f"0770090000{n}")[0] for n in (3, 4)] == ["fr", "it"]

    report = json.loads(run("calls", "report", "--since", "7d", "--json", "--html", "week.html", cwd=folder)[1])
    assert (report["all"]["accuracy"]["calls"], report["all"]["accuracy"]["agreement"]) == (3, 0.3333)
    assert {(one["label"], one["language"]) for one in report["confusions"]} == {("fr", "none"), ("it", "en")}
    assert service.http.get("/v1/calls/report?since=7d").json()["all"] == report["all"]
    assert "33.3%" in (folder / "week.html").read_text()
    assert "Italian, as English" in run("calls", "report", "--url", service.url, cwd=folder)[1]


@pytest.mark.parametrize("number", ["07700900006", "07700900007"])
def test_a_caller_is_found_exported_and_erased_whole(service, prompts, folder, number):
    way = ("--url", service.url) if number.endswith("7") else ()
    for caller in (number, f"%2B44{number[1:]}", "07700900099"):
        outcome(service, prompts["fr"], caller)
    typed = f"+44 (0){number[1:5]} {number[5:]}"
    assert len(service.http.get("/v1/calls", params={"caller": typed}).json()["calls"]) == 2
    assert run("calls", "list", "--caller", typed, *way, cwd=folder)[1].count(number[1:]) == 2
    run("calls", "export", number, "--caller", typed, *way, cwd=folder)
    rows = [*csv.DictReader((folder / number / "calls.csv").read_text("utf-8-sig").splitlines())]
    assert (rows[1]["caller"], rows[1]["guess"], len([*(folder / number).glob("*.wav")])) == (number, "fr", 2)
    assert datetime.strptime(rows[0]["started_at"], "%Y-%m-%d %H:%M:%S").year == NOW.year
    assert json.loads((folder / number / "calls.json").read_text())["remembered"] == "fr"

    assert run("calls", "delete", "--caller", typed, *way, cwd=folder)[1].startswith("Calls erased: 2. The remembered")
    assert not on_disk(folder / "data", number[1:])
    wait_for(lambda: number[1:] not in service.http.get("/v1/streams").text, "the streams to go")
    assert [outcome(service, SILENCE, caller)[0] for caller in (number, "07700900099")] == [None, "fr"]


@pytest.mark.parametrize("query", ["", "?caller=", "?caller=anonymous", "?caller=07700900099&line=x"])
def test_an_erasure_needs_one_number_and_nothing_else(service, query):
    assert service.http.delete(f"/v1/calls{query}").status_code == 400


def test_a_broken_memory_costs_no_call_and_shows_in_the_metrics(classifier, prompts, tmp_path):
    with serving(tmp_path) as daemon:
        (tmp_path / "data" / "callers.sqlite").write_bytes(b"damaged" * 999)
        assert outcome(daemon, prompts["fr"], "07700900001") == ("fr", "confident")
        assert [metrics(daemon)["earmark_part_failing", part] for part in ("callers", "language")] == [1, 0]


def test_the_memory_holds_no_number_keeps_the_later_call_and_expires(tmp_path):
    store = CallerStore(tmp_path, 30, "GB")
    store.remember(("07700900001", "fr", NOW), ("07700900001", "it", NOW - timedelta(days=1)))
    store.remember(("07700900002", "it", NOW - timedelta(days=31)))
    assert (store.recall("+447700900001"), store.recall("07700900002"), store.recall("+17700900001")) == (
        "fr",
        None,
        None,
    )
    assert not on_disk(tmp_path, "7700900")
    store.expire()
    assert (store.check(), CallerStore(tmp_path).forget("7700 900001"), store.check()) == (1, True, 0)


def test_a_backup_of_a_running_daemon_restores_into_another(service, prompts, folder, tmp_path):
    outcome(service, prompts["it"], "07700900008", "&stream=saved")
    (kept,) = service.http.get("/v1/calls?stream=saved").json()["calls"]
    file = tmp_path / "earmark.backup"
    assert run("backup", file, cwd=folder)[0] == 0
    assert file.stat().st_mode & 0o077 == 0
    with serving(tmp_path) as daemon:
        assert run("restore", file, cwd=tmp_path)[0] == 0
        assert daemon.http.get("/v1/calls?stream=saved").json()["calls"] == [kept]
        assert daemon.http.get(f"/v1/calls/{kept['key']}/audio").content.startswith(b"RIFF")
        assert outcome(daemon, SILENCE, "07700900008") == ("it", "remembered")

        daemon.http.delete(f"/v1/calls/{kept['key']}").raise_for_status()
        status, _, errors = run("restore", file, cwd=tmp_path)
        assert (status, "--replace" in errors) == (1, True)
        assert run("restore", file, "--replace", cwd=tmp_path)[0] == 0
        assert daemon.http.get("/v1/calls?caller=07700900008").json()["calls"] == []


def test_a_damaged_backup_is_refused_whole_or_restores_the_same(tmp_path):
    keep(HistoryStore(tmp_path / "data"), events_of("one"), events_of("two", at=NOW), wav=b"RIFF")
    back_up(tmp_path / "data", file := tmp_path / "backup")
    whole, chance, refusals = file.read_bytes(), random.Random(0), 0
    for attempt in range(60):
        at = chance.randrange(len(whole))
        file.write_bytes(whole[:at] + (bytes([whole[at] ^ 0x55]) + whole[at + 1 :]) * (attempt % 4 > 0))
        try:
            restore(file, target := tmp_path / str(attempt), replaces=False)
        except EarmarkError:
            refusals += 1
            assert [*target.iterdir()] == []
        else:
            assert [HistoryStore(target).audio(call.key) for call in HistoryStore(target).search(Search())] == [
                b"RIFF"
            ] * 2
    assert refusals > 40


def test_a_restore_keeps_the_counts_of_days_that_have_expired_since(tmp_path):
    store = HistoryStore(tmp_path)
    for day in (1, 2):
        keep(store, events_of("one", at=NOW - timedelta(days=10 - day)))
        store.expire(timedelta(0), NOW, 0)
        if day == 1:
            back_up(tmp_path, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path, replaces=True)
    assert [group.calls for group in store.report(Search()).days.values()] == [1, 1]


def test_a_backup_overwrites_no_other_file_and_a_later_format_is_refused(tmp_path):
    keep(store := HistoryStore(tmp_path / "data"), events_of("one"))
    (other := tmp_path / "notes").write_text("mine")
    with pytest.raises(EarmarkError, match="is no backup"):
        back_up(tmp_path / "data", other)
    with closing(sqlite3.connect(store.days()[0].path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(EarmarkError, match="upgrade Earmark"):
        back_up(tmp_path / "data", tmp_path / "backup")
