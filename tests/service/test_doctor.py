import socket
from datetime import UTC, datetime

import pytest
from huggingface_hub import constants

from earmark.history.callers import CallerStore
from earmark.service.doctor import examine
from tests.support.daemon import environment, run
from tests.support.pulse import null_sink, pulse_client


@pytest.fixture
def findings(tmp_path, monkeypatch):
    def examined(config, mode=0o600):
        (path := tmp_path / "config.toml").write_text(f"data_dir = '{tmp_path}'\n{config}")
        path.chmod(mode)
        return {subject: (verdict, message) for subject, verdict, message in examine(path)}

    monkeypatch.setattr("os.environ", environment())
    return examined


def test_a_sound_machine_passes_and_a_silent_microphone_is_pointed_out(classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pa")
    (folder / "config.toml").write_text('port = 0\nsources = ["mic", "demo"]')
    with null_sink(folder):
        status, output, _ = run("doctor", cwd=folder, env=pulse_client(folder))
    verdicts = {subject: verdict for verdict, subject, *_ in map(str.split, output.splitlines())}
    sound = ("settings", "access", "HTTP", "ZeroMQ", "models", "language", "voices", "history", "source")
    assert (status, verdicts) == (0, dict.fromkeys(sound, "ok") | {"microphone": "warning"})
    assert "pure silence" in output


def test_one_fault_does_not_hide_the_next(findings, tmp_path):
    (tmp_path / "speakers.sqlite").write_text("not a database, but long enough to have a header")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        found = findings(
            f"""port = 0
            public_hosts = ["earmark.test"]
            sources = ["{tmp_path}/missing.wav"]
            voice_model = "{tmp_path}"
            cache_dir = "{tmp_path}"
            twilio.auth_token = "secret"
            calls.audiosocket_port = {taken.getsockname()[1]}""",
            mode=0o644,
        )
    expected = {
        "settings": ("warning", "anyone on this machine can read it"),
        "access": ("failed", "needs a token"),
        "AudioSocket": ("failed", "Address already in use"),
        "models": ("failed", "card.json"),
        "language": ("warning", "`earmark fetch`"),
        "voices": ("failed", "not a database"),
        "source": ("failed", "missing.wav"),
    }
    for subject, (verdict, cause) in expected.items():
        assert (found[subject][0], cause in found[subject][1]) == (verdict, True), found[subject]


def test_a_running_daemon_is_told_from_a_stranger_on_its_port(findings, daemon, tmp_path):
    found = findings(f"port = {daemon.port}\nzeromq.enabled = false\nsources = []\ncache_dir = '{tmp_path}'")
    assert found["HTTP"] == ("warning", f"its port is taken, and an Earmark is already running at {daemon.url}")


def test_a_second_pass_that_lacks_its_download_is_pointed_out(findings, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    config = f"port = 0\nsources = []\nzeromq.enabled = false\nlanguage.model = 'light'\ncache_dir = '{tmp_path}'"
    verdict, message = findings(f"{config}\nspeakers.second_pass = 'best'")["recordings"]
    assert (verdict, "no second pass, because openai/whisper-small has not been" in message) == ("warning", True)
    assert not (tmp_path / "hub").exists()
    assert "recordings" not in findings(config)


def test_bad_settings_are_the_only_finding_and_fail_the_command(tmp_path):
    (tmp_path / "config.toml").write_text("prot = 1")
    assert run("doctor", cwd=tmp_path)[:2] == (1, "failed  settings     config.toml: prot: no such key\n")


def test_an_unused_memory_of_callers_is_pointed_out_only_while_it_holds_a_number(findings, tmp_path):
    config, store = "port = 0\nsources = ['none']\nlanguage.model = 'light'", CallerStore(tmp_path, days=365)
    store.remember(("+15550100123", "es", datetime.now(UTC)))
    assert findings(config)["callers"][0] == "warning"
    store.forget("+15550100123")
    assert findings(config)["callers"][0] == "ok"
