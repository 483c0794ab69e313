"""A limit on the size of files stands in for a full disk: writes fail in the same places."""

import subprocess

import pytest

from earmark.common.assets import SPEAKER_MODEL
from tests.custom.support import whistles
from tests.support.daemon import EARMARK, environment, patched, run
from tests.support.recordings import wav_bytes
from tests.support.sounds import synthetic_english
from tests.support.whisper import random_weights, save


def with_room_for(size):
    """Python would keep bytecode that was cut short."""
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    return patched(f"import resource, sys; sys.dont_write_bytecode = True; {limit}")


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


def printing_to(file, *arguments, cwd, command=EARMARK, unbuffered=""):
    variables = environment(XDG_CONFIG_HOME=str(cwd), EARMARK_DATA_DIR=str(cwd), PYTHONUNBUFFERED=unbuffered)
    with file.open("wb") as output:
        done = subprocess.run([*command, *arguments], cwd=cwd, env=variables, stdout=output, stderr=subprocess.PIPE)
    return done.returncode, done.stderr.decode()


@pytest.fixture
def speech(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav_bytes(synthetic_english(5)))
    return "a.wav"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_report_that_is_cut_short_is_an_error(classifier, speech, tmp_path, unbuffered):
    options = {"cwd": tmp_path, "command": with_room_for(1000), "unbuffered": unbuffered}
    outcome = printing_to(tmp_path / "report", "classify", speech, "--html", **options)
    assert outcome == (1, "earmark: cannot write to standard output: File too large\n")


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", ["languages", "--help", "service install --folder /dev/null/units"])
def test_any_commands_failure_to_write_is_one_line(tmp_path, arguments, unbuffered):
    options = {"cwd": tmp_path, "command": with_room_for(0), "unbuffered": unbuffered}
    status, errors = printing_to(tmp_path / "output", *arguments.split(), **options)
    assert (status, errors.count("\n"), errors[:9]) == (1, 1, "earmark: ")


def test_a_failed_export_of_voices_leaves_nothing_in_the_retrys_way(speech, tmp_path):
    assert run("speakers", "add", "Ann", speech, cwd=tmp_path)[0] == 0
    status, _, errors = run("speakers", "export", "out/voices", cwd=tmp_path, command=with_room_for(10_000))
    assert (status, errors[:21]) == (1, "earmark: out/voices: ")
    assert list((tmp_path / "out").iterdir()) == []
    assert run("speakers", "export", "out/voices", cwd=tmp_path)[:2] == (0, "Voices exported: 1\n")
    assert (tmp_path / "out" / "voices").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("model", ["whisper", "speakers"])
def test_a_failed_fetch_leaves_no_part_of_a_model(tmp_path, model):
    config = f"language.model = 'light'\nspeakers.model = '{SPEAKER_MODEL}'"
    if model == "whisper":
        (tmp_path / "whisper").mkdir()
        config = f"language.model = '{save(random_weights(), tmp_path / 'whisper')}'"
    (tmp_path / "config.toml").write_text(config)
    (folder := tmp_path / "fetched").mkdir()
    status, _, errors = run("fetch", folder, cwd=tmp_path, command=with_room_for(10_000))
    assert (status, files_in(folder)) == (1, [])
    assert str(folder) in errors
    assert "File too large" in errors
    assert run("fetch", folder, cwd=tmp_path)[0] == 0


def test_training_names_the_cache_that_it_could_not_write_to(tmp_path):
    options = {"cwd": tmp_path, "command": with_room_for(100), "env": {"EARMARK_CACHE_DIR": str(tmp_path / "cache")}}
    status, _, errors = run("explore", whistles(tmp_path / "whistles", 3), **options)
    assert (status, files_in(tmp_path / "cache")) == (1, [])
    assert f"earmark: {tmp_path}/cache/training/analyses: File too large" in errors


def test_tensorflows_own_error_is_explained(tmp_path):
    command = ("train", whistles(tmp_path / "whistles", 4), "--name", "w", "--out", "model", "--model", "gru")
    options = {"cwd": tmp_path, "command": with_room_for(300_000), "env": {"EARMARK_CACHE_DIR": str(tmp_path / "c")}}
    status, _, errors = run(*command, "--steps", 2, "--augment", "none", "--threads", 1, **options)
    assert status == 1
    assert f"earmark: cannot write to {tmp_path}/c/training/" in errors
    assert not (tmp_path / "model").exists()
