import os
from pathlib import Path

import pytest

from earmark import EarmarkError, Settings
from earmark.settings import daemons_config
from tests.support.needs import ROOT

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
        f"```toml\n{CLEAN}```\n",
        CLEAN.replace(" ", "\u00a0").replace('"es"', '"\uff45\uff53."'),
    ],
    ids=["notepad", "comments", "strings", "fenced", "pasted"],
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
        ('[calls]\ntoken = "secret"', r"`token` belongs above the first \[table\]"),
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


def test_text_within_quotes_is_left_as_it_was_typed():
    written = 'decision.default_route = \'a\u00a0b\'  # it\'s "here\njambonz.verbs =\u00a0"""["\u00a0"]"""'
    settings = loaded(written)
    assert (settings.decision.default_route, settings.jambonz.verbs) == ("a\u00a0b", '["\u00a0"]')


@pytest.fixture
def users_file(tmp_path):
    path = tmp_path / "user" / "earmark" / "config.toml"
    path.parent.mkdir(parents=True)
    path.write_text('token = "the-users-own-token"')
    return path


def test_a_file_that_sets_nothing_does_not_hide_the_users(users_file):
    assert loaded((ROOT / "config.toml").read_text()).token_for("events") == "the-users-own-token"
    assert daemons_config() == users_file


def test_a_daemon_does_not_start_open_because_one_file_hides_another(users_file, monkeypatch):
    assert loaded("port = 2").port == 2
    with pytest.raises(EarmarkError, match=f"config.toml has no token, and hides {users_file}"):
        daemons_config()
    monkeypatch.setenv("EARMARK_TOKEN", "another")
    assert daemons_config() == Path("config.toml")


def test_relative_paths_start_from_the_files_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "etc").mkdir()
    (folder / "models" / "whisper").mkdir(parents=True)
    (folder / "config.toml").write_text("""
        data_dir = "data"
        cache_dir = "~/cache"
        models = ["dialect", "/opt/mood"]
        sources = ["mic:usb", "demo", "rtsp://camera.test/live", "loop.wav"]
        language = {model = "models/whisper", second_opinion = "best", adapter = "adapter"}
        speakers.model = "voices.onnx"
        decision.prompts = ["prompts"]
        tls.certificate = "chain.pem"
    """)
    monkeypatch.setenv("EARMARK_VOICE_MODEL", "voice")
    settings = Settings.load(Path("etc/config.toml"))
    assert (settings.data_dir, settings.cache_dir) == (folder / "data", Path.home() / "cache")
    assert settings.models == (folder / "dialect", Path("/opt/mood"))
    assert settings.sources == ("mic:usb", "demo", "rtsp://camera.test/live", str(folder / "loop.wav"))
    assert (settings.language.model, settings.language.adapter) == (str(folder / "models/whisper"), folder / "adapter")
    assert (settings.language.second_opinion, settings.speakers.model) == (
        "openai/whisper-small",
        str(folder / "voices.onnx"),
    )
    assert (settings.decision.prompts, settings.tls.certificate) == ((folder / "prompts",), folder / "chain.pem")
    assert settings.voice_model == Path("voice")


def test_voices_in_the_working_folder_are_pointed_out(tmp_path, caplog):
    for folder in ("etc", "data"):
        (tmp_path / folder).mkdir()
    (tmp_path / "data" / "speakers.sqlite").touch()
    loaded('data_dir = "data"')
    assert not caplog.text
    Settings.load(Path("config.toml").rename("etc/config.toml"))
    assert f"{tmp_path / 'data'} is not used" in caplog.text
