"""What is trained in TensorFlow is what runs on onnxruntime."""

import keras
import numpy as np
import pytest

from earmark.language.whisper.adapter import Adapter, fingerprint
from earmark.language.whisper.graph import build
from earmark.language.whisper.model import Whisper, spectrogram
from earmark.models.network import Network
from earmark_training.language.network import TrainableWhisper
from earmark_training.light import network as light
from earmark_training.voice import network
from earmark_training.voice.export import export
from tests.support.sounds import synthetic_english
from tests.support.whisper import random_weights


def test_the_voice_graph_hop_by_hop_equals_keras_on_the_whole(tmp_path):
    rng = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    model = network.build(rng.normal(size=12), rng.uniform(1, 2, 12))
    model.set_weights([w + rng.uniform(0, 0.3, w.shape) if w.ndim == 1 else w for w in model.get_weights()])
    vectors, state = (rng.standard_normal(shape, np.float32) for shape in ((3, 40, 12), (3, network.STATE_SIZE)))
    expected = {name: np.asarray(value) for name, value in model([vectors, state, np.full((3, 8), 1e3)]).items()}

    (tmp_path / "graph").write_bytes(export(model))
    session, hops = Network(tmp_path / "graph"), []
    for hop in np.split(vectors, 4, axis=1):
        *outputs, state = session.run("speech", "traits", "next_state", features=hop, state=state)
        hops.append(outputs)
    speech, traits = (np.concatenate(parts, axis=1) for parts in zip(*hops, strict=True))
    assert speech == pytest.approx(1 / (1 + np.exp(-expected["speech"])), abs=1e-4)
    assert traits.mean(axis=1) == pytest.approx(
        np.hstack([expected[n] for n in ("gender", "age", "embedding")]), abs=1e-3
    )
    assert state == pytest.approx(expected["state"], abs=1e-4)


def test_an_adapters_corrections_act_on_the_graph_as_they_did_in_training(tmp_path):
    rng, weights, samples = np.random.default_rng(0), random_weights(), synthetic_english(1)
    plain = Adapter.plain(fingerprint(weights))
    trainable, mel = TrainableWhisper(plain.applied_to(weights)), spectrogram(samples)[None]
    before = trainable(mel).numpy()[0]
    for variable in trainable.corrections.values():
        variable.assign(rng.normal(0, 0.1, variable.shape))
    after = trainable(mel).numpy()[0]

    adapter = Adapter(plain.card, {name: variable.numpy() for name, variable in trainable.corrections.items()})
    (tmp_path / "graph").write_bytes(build(adapter.applied_to(weights), quantise=False))
    assert np.abs(after - before).max() > 0.3
    assert Whisper(tmp_path / "graph", adapter).raw(samples)[0] == pytest.approx(after, abs=0.01)


def test_the_light_graph_equals_keras():
    rng = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    model = light.build(rng.uniform(1, 2, 12).astype(np.float32))
    model.set_weights([w + rng.uniform(0, 0.3, w.shape) if w.ndim == 1 else w for w in model.get_weights()])
    features = rng.standard_normal((70, 12), np.float32) + 3
    (logits,) = Network(light.export(model)).run(features=features)
    assert logits == pytest.approx(np.asarray(model(features[None])[1][0]), abs=1e-4)
