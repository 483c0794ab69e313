import json

from earmark.common.assets import SPEAKER_MODEL
from tests.support.daemon import run
from tests.support.sounds import encode, synthetic_english


def test_a_fetched_folder_serves_a_machine_without_internet(classifier, tmp_path):
    (tmp_path / "config.toml").write_text(f"speakers.model = '{SPEAKER_MODEL}'")
    status, settings, _ = run("fetch", "fetched", cwd=tmp_path)
    assert status == 0

    (tmp_path / "fetched").rename(tmp_path / "copied")
    (tmp_path / "config.toml").write_text(settings.replace("/fetched", "/copied"))
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    speech = encode(synthetic_english(), tmp_path / "a.wav")
    status, output, _ = run("classify", speech, "--json", cwd=tmp_path, env=offline)
    assert (status, json.loads(output)["results"]["language"]["top"]) == (0, "en")
    assert "copied/speakers-" in (tmp_path / "config.toml").read_text()
