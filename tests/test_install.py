"""Installed as users install it, with only its declared dependencies, it does its job away from the checkout."""

import re
import select
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import pytest

from tests.support.daemon import PATIENCE, Daemon, environment, listen, run, wait_for
from tests.support.events import answers
from tests.support.needs import ROOT, need_program
from tests.support.sounds import encode, s16le, synthetic_english

pytestmark = pytest.mark.timeout(900)

PROGRAMS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
}
*IN_PROCESS, SUBSCRIBER = PROGRAMS["python.md"]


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


@pytest.fixture(scope="module")
def python(wheel, venv):
    """The command for a Python that has Earmark without extras, and cannot see the checkout."""
    install(venv, wheel)
    return [venv / "python", "-I", "-u"]


def install(venv, source):
    pip = [sys.executable, "-I", "-m", "pip", "--python", venv / "python"]
    call(*pip, "uninstall", "--yes", "earmark")
    call(*pip, "install", "--no-compile", source)


def test_the_wheel_claims_no_common_module_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert tops == {"earmark", "earmark_training"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_classifies_and_serves(classifier, repository, wheel, venv, tmp_path, monkeypatch, origin):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    install(venv, wheel if origin == "wheel" else f"git+{repository.as_uri()}")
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


@pytest.mark.parametrize("program", IN_PROCESS, ids=range(len(IN_PROCESS)))
def test_the_manuals_programs_classify(classifier, python, tmp_path, program):
    encode(synthetic_english(), tmp_path / "call.wav")
    status, output, errors = run("-c", program, cwd=tmp_path, command=python)
    assert (status, bool(re.match(r"\W*en\b", output))) == (0, True), output + errors


def test_the_subscribers_print_a_decision(classifier, python, tmp_path):
    with Daemon() as daemon, ExitStack() as stack:
        programs = [
            ["-c", re.sub(r"http://[\d.:]+", daemon.url, SUBSCRIBER)],
            [ROOT / "examples" / "websocket_subscriber.py", f"ws://127.0.0.1:{daemon.port}"],
            [ROOT / "examples" / "zeromq_subscriber.py", daemon.zeromq],
        ]
        options = {"stdout": subprocess.PIPE, "text": True, "cwd": tmp_path, "env": environment(no_proxy="*")}
        subscribers = [stack.enter_context(subprocess.Popen([*python, *program], **options)) for program in programs]
        for subscriber in subscribers:
            stack.callback(subscriber.kill)

        def have_all_printed():
            listen(daemon, [], "rate=8000&encoding=mulaw&stream=call-1")
            return len(select.select([subscriber.stdout for subscriber in subscribers], [], [], 0)[0]) == len(programs)

        wait_for(have_all_printed, "the subscriptions")
        lines = [subscriber.stdout.readline() for subscriber in subscribers]
        assert lines == ["call-1 None\n", "call-1 None default\n", "call-1 None default\n"]
        daemon.stop()
        assert subscribers[0].wait(PATIENCE) == 0


def test_the_manual_imports_only_what_is_installed(python):
    """The voice agents' page names its extras, and tests/integrations runs its programs."""
    programs = "".join(program for page in PROGRAMS.keys() - {"agents.md"} for program in PROGRAMS[page])
    call(*python, "-c", "\n".join(re.findall(r"^(?:import|from) .*", programs, re.MULTILINE)))
