"""What scikit-learn and Keras fit is what onnxruntime and LiteRT run."""

import json

import keras
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from earmark.custom.card import CustomCard, Segmentation
from earmark.custom.features import FEATURES
from earmark.custom.model import WindowNetwork
from earmark.models.graph_builder import Graph
from earmark_training.augment import _transposed
from earmark_training.custom.families import classical
from earmark_training.custom.families.architectures import build, window_logits
from earmark_training.custom.families.network_graph import export
from earmark_training.custom.recipe import recipe
from earmark_training.custom.tflite import Lite, convert, input_shapes
from tests.custom.support import events_of, in_memory, whistle
from tests.support.sounds import tone

KINDS = {"gru": "frames", "lstm": "frames", "mlp": "moments", "wave": "wave", "cnn": "mel", "crnn": "mel"}
SEGMENTATION = Segmentation(silence_db=-60, window=6)
SOUND = whistle(700, 0, 0.6, 16000)

rng = np.random.default_rng(0)
LABELS = rng.integers(3, size=90)
ROWS, QUERIES = (rng.standard_normal((count, 5), np.float32) for count in (90, 30))
ROWS[:, 0] += LABELS


def scores(write):
    graph = Graph()
    graph.output("logits", write(graph, graph.input("features", [1, 5])), [1, 3])
    network = WindowNetwork(graph.serialise())
    return np.vstack([network(query[None]) for query in QUERIES])


def test_the_svm():
    machines = [SVC(gamma=0.5).fit(ROWS, label == LABELS) for label in range(3)]
    expected = np.column_stack([machine.decision_function(QUERIES) for machine in machines])
    assert scores(lambda graph, row: classical.svm_scores(graph, row, machines, ROWS)) == pytest.approx(
        expected, abs=1e-4
    )


def test_the_neighbours():
    model = KNeighborsClassifier(7, weights="distance").fit(ROWS, LABELS)
    votes = scores(lambda graph, row: classical.knn_votes(graph, row, model, ROWS, LABELS))
    assert votes / votes.sum(axis=1, keepdims=True) == pytest.approx(model.predict_proba(QUERIES), abs=1e-4)


def test_the_forest():
    model = RandomForestClassifier(10, min_samples_leaf=2, random_state=0).fit(ROWS, LABELS)
    votes = scores(lambda graph, row: classical.forest_votes(graph, row, model))
    assert votes == pytest.approx(model.predict_proba(QUERIES), abs=1e-3)


def untrained(family):
    keras.utils.set_random_seed(0)
    features = FEATURES[KINDS[family]](SOUND, 16000)
    network = build(family, features.mean(axis=0) - 1, features.std(axis=0) + 1, 3)
    network.set_weights([w + rng.uniform(0, 0.3, w.shape) if w.ndim == 1 else w for w in network.get_weights()])
    about = {
        "description": "",
        "licence": "",
        "family": family,
        "features": KINDS[family],
        "segmentation": SEGMENTATION,
    }
    return network, CustomCard(name="x", labels=("a", "b", "c"), **about)


@pytest.mark.parametrize("family", KINDS)
def test_a_padded_window_in_keras_equals_the_live_answer(family):
    network, card = untrained(family)
    short = SOUND[:6400]
    features, whole = (FEATURES[card.features](samples, 16000) for samples in (short, SOUND))
    padded = np.vstack([features, np.ones_like(whole[len(features) :])])
    mask = (np.arange(len(whole)) < len(features)).astype(np.float32)
    expected = np.asarray(window_logits(network, padded[None], mask[None]))[0]
    model = in_memory(card, export(network))
    assert model.logits(short) == pytest.approx(expected, abs=1e-3)
    live = events_of(model, [short], 16000)[-1].results["x"]
    assert live.probs == pytest.approx(model.result(expected, 4).probs, abs=0.01)


@pytest.mark.parametrize("family", ["lstm", "crnn"])
def test_litert_agrees_with_onnx(family):
    network, card = untrained(family)
    lite, features = Lite(convert(network, input_shapes(network, card))), FEATURES[card.features](SOUND[:6400], 16000)
    assert lite.logits(features) == pytest.approx(WindowNetwork(export(network))(features), abs=1e-3)


def test_the_recipe_is_enough_to_make_the_features():
    told = json.loads(json.dumps(recipe(untrained("cnn")[1], {})))
    size, step = told["frame_samples"], told["step_samples"]
    samples, hann = np.pad(SOUND / SOUND.std(), (size - step, 0)), np.sin(np.pi * np.arange(size) / size) ** 2
    frames = np.array([samples[start : start + size] for start in range(0, len(SOUND), step)])
    bands = 10 * np.log10(
        np.abs(np.fft.rfft(frames * hann / hann.sum())) ** 2 @ told["mel_filters"] + told["silent_power"]
    )
    assert "highest of all) / 80" in told["features"][-1]
    assert np.maximum(0, 1 + (bands - bands.max()) / 80) == pytest.approx(FEATURES["mel"](SOUND, 16000), abs=1e-3)


@pytest.mark.parametrize("percent", [94, 106])
def test_a_change_of_pitch_keeps_the_length(percent):
    moved = _transposed(tone(500, 1), percent)
    assert len(moved) == 16000
    assert np.abs(np.fft.rfft(moved)).argmax() == 5 * percent
