"""The training commands, for a few steps, from a manifest to a model that the engine runs."""

import sys

import numpy as np
import pytest

from earmark import Classifier, Settings
from earmark.common.assets import POLICY, VOICE_MODEL
from earmark.datasets.manifest import read_manifest
from earmark.engine.loaders import load_first_model
from earmark.engine.models import Models
from earmark.language.whisper.adapter import Adapter
from earmark.models.card import GRAPH_FILE
from earmark.policy.card import Fusion, PolicyCard
from earmark_training.voice import __main__ as voice
from tests.support.daemon import SECOND_OPINION, run
from tests.support.needs import CORPUS
from tests.support.sounds import synthetic_english
from tests.support.whisper import random_weights, save


@pytest.fixture(scope="module")
def folder(corpus, tmp_path_factory):
    """The `dev` row has no file, so a command that touched it would fail."""
    folder = tmp_path_factory.mktemp("training")
    clips = [clip for clip in read_manifest(CORPUS / "manifest.csv") if clip.split == "train" and clip.gender]
    rows = [f"{c.path},train,{c.language},{c.speaker},{c.gender}" for c in clips if c.set == "commonvoice"][:24]
    (folder / "few.csv").write_text("\n".join(["path,split,language,speaker,gender", *rows, "gone.wav,dev,en,x,male"]))
    return folder


def train(folder, kind, options, env=None):
    command = [sys.executable, "-m", f"earmark_training.{kind}"]
    work = () if kind == "policy" else ("--work", "work")
    return run("few.csv", "--out", kind, *work, *options.split(), cwd=folder, command=command, env=env)


def test_the_voice_model(folder, classifier):
    status, _, errors = train(folder, "voice", "--steps 3 --hearings 1")
    assert status == 0, errors
    own = Classifier(Settings(voice_model=folder / "voice"))
    ours, shipped = (list(c.stream_events([synthetic_english(1)], rate=16000))[-1] for c in (own, classifier))
    assert ours.results["gender"].probs != shipped.results["gender"].probs

    status, _, errors = train(folder, "voice", "--steps 3")
    assert status == 1
    assert "already holds a model" in errors


def test_a_voice_model_whose_calibration_is_interrupted_can_be_resumed(folder, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setenv("EARMARK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("earmark_training.command.use_threads", lambda _: None)
    monkeypatch.setattr(voice, "fit", lambda *_: None)
    monkeypatch.setattr(voice, "export", lambda _: (VOICE_MODEL / GRAPH_FILE).read_bytes())
    monkeypatch.setattr(voice, "Sampler", list)
    monkeypatch.setattr(voice, "calibrate", interrupt)
    with pytest.raises(KeyboardInterrupt):
        voice.train(folder / "few.csv", out=tmp_path / "voice", hearings=0, threads=1)
    assert not (tmp_path / "voice").exists()
    assert any(tmp_path.glob("cache/training/*/sources.pickle"))


def test_the_voice_activity_model(folder, classifier):
    status, _, errors = train(folder, "vad", "--steps 3 --examples 20")
    assert status == 0, errors
    ours, shipped = (
        [e.speech for e in c.stream_events([synthetic_english(1)], rate=16000) if e.type == "update"]
        for c in (Classifier(Settings(vad_model=folder / "vad")), classifier)
    )
    assert len(ours) == 10
    assert ours != shipped


def test_a_language_adapter(folder):
    model = save(random_weights(), folder / "whisper")
    status, _, errors = train(
        folder, "language", f"--steps 2 --looks 40 --model {model} --teacher {model} --words few.csv"
    )
    assert status == 0, errors
    tensors = Adapter.read(folder / "language").tensors
    assert all(tensors[name].any() for name in ("encoder.layer_norm.bias", "encoder.layers.0.fc1.weight.up"))
    settings = Settings(cache_dir=folder / "cache", language={"model": str(model), "adapter": folder / "language"})
    *_, end = Classifier(settings).stream_events([synthetic_english(2)], rate=16000)
    assert end.results["language"] is not None


def test_the_light_model(folder, classifier):
    status, _, errors = train(folder, "light", "--steps 2")
    assert status == 0, errors
    own, shipped = (Settings(language={"model": "light", "adapter": model}) for model in (folder / "light", None))
    scores = [load_first_model(settings).score(synthetic_english(2)).languages for settings in (own, shipped)]
    assert np.isfinite(scores).all()
    assert not np.allclose(*scores)


def test_the_policy(folder):
    (folder / "light.toml").write_text('[language]\nmodel = "light"\nsecond_opinion = "light"')
    assert "language.second_opinion" in train(folder, "policy", "--config light.toml")[2]
    status, _, errors = train(folder, "policy", "--most 1 --config light.toml", SECOND_OPINION)
    assert status == 0, errors
    card = Models.load(Settings(policy=folder / "policy")).policy
    assert card.fusion not in (Fusion(), PolicyCard.read(POLICY).fusion)
