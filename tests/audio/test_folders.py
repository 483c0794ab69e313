import os

import pytest

from earmark.audio.folders import recordings_in
from earmark.vad.prompts import Prompts
from earmark_training.custom.discovery import Layout, find_recordings
from tests.support.daemon import run
from tests.support.recordings import wav_bytes
from tests.support.sounds import synthetic_english, tone

SKIPPED = {
    ".old.wav": "is hidden",
    "notes.txt": "is not a recording",
    "pipe": "is not an ordinary file",
    ".trash": "is hidden",
    "link": "is a link to a folder",
}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "data" / "calls").mkdir(parents=True)
    (folder / ".trash").mkdir()
    (folder / "link").symlink_to(folder / ".trash")
    (folder / "notes.txt").write_text("not audio")
    os.mkfifo(folder / "pipe")
    for name in ("a.wav", ".old.wav", ".trash/b.wav"):
        (folder / name).write_bytes(wav_bytes(synthetic_english(5)))
    return folder


def test_everything_is_either_read_or_named(folder):
    names = ["b.sln44", "c.slin", "d.slin16", "e.mulaw", "f.vox", "h.g711a"]
    for name in (*names, "g.g726", "i.siren7"):
        (folder / name).write_bytes(bytes(1000))
    (folder / "j.unknown").write_bytes(wav_bytes(tone(300, 1)))
    skipped = {}
    found = recordings_in(folder, pytest.fail, lambda path, reason: skipped.update({path.name: reason.split(",")[0]}))
    assert [path.name for path in found] == ["a.wav", *names, "j.unknown"]
    assert skipped.keys() - SKIPPED.keys() == {"g.g726", "i.siren7"}
    assert skipped.items() >= SKIPPED.items()


def test_prompts_log_what_they_pass_over(folder, caplog):
    assert Prompts.load([folder])
    assert [message.split(": ")[0] for message in caplog.messages] == [f"passed over {folder / n}" for n in SKIPPED]


def test_enrolment_names_what_it_passes_over(folder, tmp_path):
    status, _, errors = run("speakers", "add", "Ann", folder, cwd=tmp_path, env={"EARMARK_DATA_DIR": str(tmp_path)})
    assert status == 0
    assert [name for name in SKIPPED if f"passed over {folder / name}" not in errors] == []


def test_training_lists_what_it_passes_over(folder):
    entries, unusable = find_recordings(folder.parent, Layout())
    assert [entry.path.name for entry in entries] == ["a.wav"]
    assert [path.name for path, _ in unusable] == list(SKIPPED)
