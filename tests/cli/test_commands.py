import json
import subprocess

import pytest

from earmark.events import Decision, Result, Start, Status, Turn, Update
from earmark.reports.wording import describe
from tests.support.daemon import EARMARK, PATIENCE, Daemon, environment, patched, run

SPANISH = {"language": Result(top="es", probs={"es": 0.93, "other": 0.07}), "gender": None}
DECIDED = {"mixed": False, "speech_seconds": 1, "results": SPANISH}


def test_help_names_the_commands_and_loads_no_models_library(tmp_path):
    without_numpy = patched("import sys; sys.modules['numpy'] = None")
    status, output, _ = run("--help", cwd=tmp_path, command=without_numpy)
    assert status == 0
    assert {"serve", "classify", "tail", "devices", "languages"} <= set(output.split())


def test_languages(tmp_path):
    lines = run("languages", cwd=tmp_path)[1].splitlines()
    assert len(lines) == 100
    assert "ur  Urdu" in lines


@pytest.mark.parametrize(
    ("config", "cause"), [("prot = 1", "config.toml: prot: no such key"), ('sources = ["mike"]', "mike: No such file")]
)
def test_serve_names_a_wrong_setting(tmp_path, config, cause):
    (tmp_path / "config.toml").write_text(config)
    status, _, errors = run("serve", "--port", 0, cwd=tmp_path)
    assert status == 1
    assert cause in errors


def test_tail_follows_with_the_settings_token_and_ends_when_the_daemon_or_its_reader_does(classifier, tmp_path):
    token = {"EARMARK_TOKEN": "correct-horse-battery-staple"}

    def tail(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*EARMARK, "tail", *arguments], cwd=tmp_path, env=environment(**token), **pipes)

    with Daemon("--source", "demo", env=token) as daemon:
        for_people, for_programs = tail("--port", str(daemon.port)), tail(daemon.url, "--json", "--types", "update")
        assert for_people.stdout.readline().split()[::2] == ["demo", "start"]
        assert json.loads(for_programs.stdout.readline())["type"] == "update"
        for_programs.stdout.close()
        assert (for_programs.wait(PATIENCE), for_programs.stderr.read()) == (0, "")
        status, _, errors = run("tail", daemon.url, cwd=tmp_path)
        assert (status, "401" in errors) == (1, True)
    output, errors = for_people.communicate(timeout=PATIENCE)
    assert (for_people.returncode, errors, output.splitlines()[-1].split()[2]) == (0, "", "end")


def test_tail_writes_utf8_whatever_the_code_page(daemon, tmp_path):
    command, variables = [*EARMARK, "tail", daemon.url, "--json", "--stream", "Ж"], {"PYTHONIOENCODING": "cp1252"}
    with (
        daemon.connect("/v1/listen?rate=8000&encoding=mulaw&stream=%D0%96"),
        subprocess.Popen(command, cwd=tmp_path, env=environment(**variables), stdout=subprocess.PIPE) as tail,
    ):
        first = tail.stdout.readline()
        tail.kill()
    assert json.loads(first)["stream"] == "Ж"


@pytest.mark.parametrize(
    ("event", "text"),
    [
        (Start(source="mic", metadata={}, candidates=[]), "mic"),
        (Update(speech=1, level=-20, **DECIDED), "Spanish 93%"),
        (Decision(language="es", confidence=0.93, reason="confident", **DECIDED), "Spanish 93% (confident)"),
        (Decision(language=None, confidence=0, reason="deadline", **DECIDED), "undecided (deadline)"),
        (Turn(start=1, end=2.5, language="ur", speaker="unknown-1"), "1.0–2.5 s: unknown-1, Urdu"),
        (Status(code="overrun", message="a\x1b[2J\nb"), "overrun: a?[2J?b"),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_an_event_as_a_line(event, text):
    assert describe(event).endswith(f"{event.type:8}  {text}")
