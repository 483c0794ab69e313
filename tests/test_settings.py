import os
from pathlib import Path

import pytest

from earmark import EarmarkError, Settings

CLEAN = 'languages = ["en", "es"]\nport = 9000\n\n[decision]\nconfidence = 0.8\n'


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    for name in [name for name in os.environ if name.startswith("EARMARK_")]:
        monkeypatch.delenv(name)


def loaded(text, encoding="utf-8", **flags):
    Path("config.toml").write_bytes(text.encode(encoding))
    return Settings.load(**flags)


def test_flags_outrank_variables_which_outrank_the_file(monkeypatch):
    for name, value in {"PORT": "9001", "LANGUAGES": "fr, de", "DECISION__DEADLINE_SECONDS": "6"}.items():
        monkeypatch.setenv(f"EARMARK_{name}", value)
    settings = loaded(CLEAN, port=9002, host=None)
    assert (settings.port, settings.languages, settings.host) == (9002, ("fr", "de"), "127.0.0.1")
    assert (settings.decision.confidence, settings.decision.deadline_seconds) == (0.8, 6)


def test_the_file_is_the_named_one_else_the_folders_else_the_users(tmp_path):
    (tmp_path / "user" / "earmark").mkdir(parents=True)
    (tmp_path / "user" / "earmark" / "config.toml").write_text("port = 1")
    (tmp_path / "named.toml").write_text("port = 3")
    assert [Settings.load().port, loaded("port = 2").port, Settings.load(Path("named.toml")).port] == [1, 2, 3]
    with pytest.raises(EarmarkError, match=r"missing\.toml: No such file"):
        Settings.load(Path("missing.toml"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip().replace("\n", "  # por qué\n\t"),
        CLEAN.replace('["en", "es"]', '"EN-us, Spanish"').replace("9000", '"9000"'),
    ],
    ids=["notepad", "comments", "strings"],
)
def test_as_people_save_it(text):
    assert loaded(text) == Settings(languages=("en", "es"), port=9000, decision={"confidence": 0.8})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[decision]\nconfidense = 0.8", "decision.confidense: no such key"),
        ("[decision]\nconfidence = 90", "decision.confidence: .* not 90"),
        ("[decision]\nconfidence = 0,9", "line 2"),
        ("port = 70000", "port: .* not 70000"),
        ('languages = ["en", "sp"]', "languages: unknown language 'sp'"),
        ("host = localhost", "line 1"),
        ('public_hosts = ["https://earmark.test"]', "public_hosts: must be host names"),
        ('public_hosts = ["earmark.test/earmark"]', "public_hosts: must be host names"),
        ('allowed_origins = ["desk.test"]', "allowed_origins: must be origins"),
        ('allowed_origins = ["https://desk.test/calls"]', "allowed_origins: must be origins"),
        ('allowed_origins = ["*"]', "allowed_origins: must be origins"),
        ('data_dir = "~earmark-data"', "data_dir: ~earmark-data is nobody's home"),
    ],
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(EarmarkError, match=rf"^config\.toml: .*{cause}"):
        loaded(text)


def test_another_encoding_is_named():
    with pytest.raises(EarmarkError, match="UTF-8"):
        loaded(CLEAN, "utf-16")


def test_a_wrong_variable_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setenv("EARMARK_PORT", "many")
    with pytest.raises(EarmarkError, match=r"^an EARMARK_ variable: port"):
        loaded(CLEAN)


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("LANGUAGE", "did you mean EARMARK_LANGUAGES"),
        ("SOURCE", "did you mean EARMARK_SOURCES"),
        ("TWILIO_AUTH_TOKEN", "did you mean EARMARK_TWILIO__AUTH_TOKEN"),
        ("WEBHOOK", "did you mean EARMARK_WEBHOOK__URLS"),
        ("ROUTES", "routes.* JSON"),
    ],
)
def test_a_misspelt_variable_is_named(monkeypatch, variable, cause):
    monkeypatch.setenv(f"EARMARK_{variable}", "es")
    with pytest.raises(EarmarkError, match=cause):
        Settings.load()


def test_a_deployments_own_variables_are_left_alone(monkeypatch):
    for name in ("HOME", "URL", "VERSION", "SERVICE_HOST", "SERVICE_PORT"):
        monkeypatch.setenv(f"EARMARK_{name}", "x")
    monkeypatch.setenv("EARMARK_DECISION", '{"confidence": 0.8}')
    assert Settings.load() == Settings(decision={"confidence": 0.8})


@pytest.mark.parametrize("written", ['"García, Ana"', '["Garci\u0301a, Ana "]'])
def test_a_rule_names_a_speaker_as_the_store_does(written):
    assert loaded(f'[[routes]]\nname = "vip"\nspeaker = {written}').routes[0].speaker == ("García, Ana",)
