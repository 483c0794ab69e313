import csv
import json
import os
import pty
import shutil
import subprocess
import termios
from contextlib import suppress

import numpy as np
import pytest

from tests.support.daemon import EARMARK, environment, run
from tests.support.events import answers
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, encode, synthetic_english, turns


@pytest.fixture(scope="module")
def folder(classifier, tmp_path_factory):
    """As untidy as real ones are."""
    folder = tmp_path_factory.mktemp("classify")
    for name in ("calls/old", "calls/.trash", "bare"):
        (folder / name).mkdir(parents=True)
    english = encode(synthetic_english(), folder / "calls" / "b.M4A")
    shutil.copy(english, folder / "calls" / ".trash" / "gone.m4a")
    encode(np.zeros(8000), folder / "calls" / "old" / "no suffix \udce9\x1b[2J", "-f wav")
    for name in ("a.wav", "._b.M4A", "notes.txt"):
        (folder / "calls" / name).write_text("not audio")
    return folder


def test_a_folder_is_a_table_that_goes_on_past_bad_files(folder):
    status, output, errors = run("classify", "missing.wav", "bare", "calls", "--languages", "en,de", cwd=folder)
    heading, english, silent = output.splitlines()
    assert status == 1
    assert heading.split() == ["LANGUAGE", "GENDER", "AGE", "VOICES", "LENGTH", "FILE"]
    assert english.split()[0:3:2] == ["English", "female"]
    assert english[heading.index("FILE") :] == "calls/b.M4A"
    assert silent.startswith("no speech")
    assert silent[heading.index("FILE") :] == "calls/old/no suffix \ufffd?[2J"
    skipped = [f"passed over calls/{name}" for name in ("._b.M4A", "notes.txt", ".trash")]
    assert [line.split(": ")[1] for line in errors.splitlines()] == ["bare", *skipped, "missing.wav", "calls/a.wav"]


def test_notes_beside_a_recording_are_named_and_are_no_failure(classifier, tmp_path):
    (tmp_path / "calls").mkdir()
    (tmp_path / "calls" / "notes.txt").write_text("not audio")
    encode(synthetic_english(), tmp_path / "calls" / "a.sln44", "-f s16le -ar 44100")
    status, output, errors = run("classify", "calls", "--languages", "en,de", cwd=tmp_path)
    assert (status, output.splitlines()[1].split()[0]) == (0, "English")
    assert errors.startswith("earmark: passed over calls/notes.txt: is not a recording")


def test_json_from_standard_input(folder):
    m4a = (folder / "calls" / "b.M4A").read_bytes()
    status, output, errors = run("classify", "-", "--json", "--languages", "en,de", cwd=folder, stdin=m4a)
    end = json.loads(output)
    assert (status, errors, end["type"], end["file"], answers(end)) == (0, "", "end", "-", ("en", "female"))


def test_events_with_the_config_files_candidates(folder, tmp_path):
    (tmp_path / "config.toml").write_text('languages = ["en", "fr"]')
    events = list(map(json.loads, run("classify", folder / "calls" / "old", "--events", cwd=tmp_path)[1].splitlines()))
    assert [event["type"] for event in events] == ["start", *["update"] * 5, "decision", "end"]
    assert events[0]["candidates"] == ["en", "fr"]
    assert len({event["file"] for event in events}) == 1


@pytest.mark.parametrize("options", [[], ["--split-channels"]])
def test_csv_of_a_stereo_call_as_two_parties(classifier, tmp_path, options):
    encode(np.stack([RUSSIAN_WOMAN.samples(), SPANISH_MAN.samples()], axis=1), tmp_path / "call.flac")
    rows = csv.DictReader(run("classify", "call.flac", "--csv", *options, cwd=tmp_path)[1].splitlines())
    parties = {(row["channel"], row["language"], row["overall_gender"]) for row in rows}
    assert parties == {("1", "ru", "female"), ("2", "es", "male")}


@pytest.mark.parametrize("options", [["--json"], ["--rttm", "--mix-channels"]])
def test_a_stereo_call_that_is_mixed_is_named(classifier, tmp_path, options):
    encode(turns(synthetic_english(), synthetic_english()), tmp_path / "call.wav")
    status, output, errors = run("classify", "call.wav", *options, cwd=tmp_path)
    assert (status, "call" in output, "channel-" in output) == (0, True, False)
    assert errors.startswith("earmark: call.wav: has a different party on each channel")


def test_csv_has_the_files_that_failed(folder):
    status, output, _ = run("classify", "تماس\u200cها\u202e.wav", "bare", "calls", "--csv", cwd=folder)  # noqa: RUF001
    rows = csv.DictReader(output.encode().decode("utf-8-sig").splitlines())
    assert (status, output[0]) == (1, "\ufeff")
    assert {row["file"]: row["error"][:18] for row in rows} == {
        "bare": "holds no recording",
        "تماس\u200cها.wav": "No such file or di",  # noqa: RUF001
        "calls/a.wav": "is not a recording",
        "calls/b.M4A": "",
        "calls/old/no suffix \ufffd?[2J": "",
    }


def test_an_error_does_not_pass_on_a_names_control_characters(tmp_path):
    status, _, errors = run("classify", "a.wav", "--config", "a\x1b[2J\u202e.toml", cwd=tmp_path)
    assert (status, "a?[2J.toml" in errors) == (1, True)


def test_a_terminal_gets_a_progress_bar_which_stays_out_of_the_report(folder):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [*EARMARK, "classify", "calls", "--html"]
    with subprocess.Popen(command, cwd=folder, env=environment(), stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
            while text := reader.read(4096):
                shown += text
        report = process.stdout.read().decode()
    assert b"file 2 of 3" in shown
    assert report.startswith("<!doctype html>")
    assert "calls/a.wav: is not a recording" in report


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--json", "--csv"], "exclusive"), (["--languages", "spansh"], "did you mean es")]
)
def test_a_wrong_option_is_explained(tmp_path, arguments, cause):
    status, output, errors = run("classify", "a.wav", *arguments, cwd=tmp_path)
    assert (status != 0, output) == (True, "")
    assert cause in errors
