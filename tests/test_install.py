"""Installed as users install it, with only its declared dependencies, it does its job away from the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.daemon import Daemon, listen, run, wait_for
from tests.support.events import answers
from tests.support.needs import ROOT, need_program
from tests.support.sounds import encode, s16le, synthetic_english

pytestmark = pytest.mark.timeout(900)


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("source") / "earmark"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    git = [need_program("git", "git"), "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "--message=test"]):
        call(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    """Built from the source distribution, which checks that too."""
    call(sys.executable, "-m", "build", "--no-isolation", cwd=repository)
    return next(repository.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin"


def test_the_wheel_claims_no_common_module_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert tops == {"earmark", "earmark_training"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_classifies_and_serves(classifier, repository, wheel, venv, tmp_path, monkeypatch, origin):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip = [sys.executable, "-m", "pip", "--python", venv / "python"]
    call(*pip, "uninstall", "--yes", "earmark")
    call(*pip, "install", "--no-compile", wheel if origin == "wheel" else f"git+{repository.as_uri()}")
    earmark, speech = [venv / "earmark"], synthetic_english()
    for extra, module in (("pipecat", "integrations.pipecat"), ("livekit", "integrations.livekit")):
        failure = subprocess.run([venv / "python", "-c", f"import earmark.{module}"], capture_output=True, text=True)
        assert f"pip install '.[{extra}]'" in failure.stderr.splitlines()[-1]
    broker = {"EARMARK_MQTT__URL": "mqtt://127.0.0.1:1"}
    assert "pip install '.[mqtt]'" in run("serve", "--source", "none", cwd=tmp_path, env=broker, command=earmark)[2]

    status, report, _ = run("classify", encode(speech, tmp_path / "a.mp3"), "--html", cwd=tmp_path, command=earmark)
    assert (status, "English" in report) == (0, True)
    with Daemon("--source", "demo", command=earmark) as daemon:
        assert answers(listen(daemon, [s16le(speech)])[-1]) == ("en", "female")
        assert daemon.http.get("/").content == (ROOT / "frontend" / "index.html").read_bytes()
        wait_for(lambda: daemon.http.get("/v1/streams/demo").json().get("update"), "the demo to play")
