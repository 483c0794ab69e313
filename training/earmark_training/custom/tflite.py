"""`earmark export --format tflite`: a model for phones, checked against the ONNX one that the daemon runs."""

import json
import tempfile
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
from keras import layers

from earmark.common.units import HOP_FRAMES, Floats
from earmark.custom.card import CustomCard
from earmark.custom.features import FEATURES
from earmark.custom.model import CustomModel
from earmark.errors import EarmarkError, ModelError
from earmark.models.calibration import softmax
from earmark.models.card import CARD_FILE, GRAPH_FILE
from earmark_training.custom import onnx_to_tensorflow
from earmark_training.custom.families.architectures import BODIES, masked_mean, state_count, state_size
from earmark_training.custom.output import FAMILIES_FOLDER, KERAS_FILE, RECIPE_FILE, TFLITE_FILE, Destination
from earmark_training.custom.recipe import Shapes, recipe
from earmark_training.custom.workspace import echo, quietly
from earmark_training.fitting import writing_to
from earmark_training.sounds import any_sound

_CHECKED_WINDOWS, _TOLERANCE = 8, 1e-3


def export(folder: Path, out: Path | None, family: str | None, *, overwrite: bool) -> None:
    """By default the winner, into its own folder."""
    folder = _folder_of(folder, family)
    model, out = CustomModel.read(folder), out or folder
    if model.card.features == "whisper":
        others = [name for name, path in _losers(folder).items() if CustomCard.read(path).features != "whisper"]
        advice = f"choose one of {', '.join(others)} with --family" if others else "train another family with --model"
        raise EarmarkError(f"{folder} is a `{model.card.family}` model, whose operators TFLite lacks; {advice}")
    destination = Destination(out, (TFLITE_FILE, RECIPE_FILE), overwrite=overwrite)
    with quietly():
        converted, inputs = _from_keras(folder, model.card) if model.card.family in BODIES else _from_onnx(folder)
        difference = _difference(converted, model)
    if not difference <= _TOLERANCE:
        raise ModelError(f"{folder}: in LiteRT its probabilities differ from ONNX's by {difference:.2g}")
    destination.write({TFLITE_FILE: converted, RECIPE_FILE: json.dumps(recipe(model.card, inputs)).encode()})
    echo(f"In LiteRT, its probabilities are within {difference:.1e} of ONNX's.")
    echo(f"Wrote {out / TFLITE_FILE} ({len(converted) / 1e6:.1f} MB) and {out / RECIPE_FILE}")


def _losers(folder: Path) -> dict[str, Path]:
    return {card.parent.name: card.parent for card in sorted((folder / FAMILIES_FOLDER).glob(f"*/{CARD_FILE}"))}


def _folder_of(folder: Path, family: str | None) -> Path:
    kept = {CustomCard.read(folder).family: folder} | _losers(folder)
    if family and family.lower() not in kept:
        raise EarmarkError(f"--family: {folder} has no `{family}` model, only {', '.join(kept)}")
    return kept[family.lower()] if family else folder


def _from_keras(folder: Path, card: CustomCard) -> tuple[bytes, Shapes]:
    try:
        network = keras.saving.load_model(folder / KERAS_FILE)
    except (OSError, ValueError) as error:
        raise ModelError(f"{folder / KERAS_FILE} is missing or damaged") from error
    return convert(network, inputs := input_shapes(network, card)), inputs


def _from_onnx(folder: Path) -> tuple[bytes, Shapes]:
    graph = onnx.load(folder / GRAPH_FILE).graph
    shape = [size.dim_value or None for size in graph.input[0].type.tensor_type.shape.dim]
    module, spec = tf.Module(), tf.TensorSpec(shape, name="features")
    module.run = tf.function(lambda x: {"logits": onnx_to_tensorflow.run(graph, x)}, [spec], autograph=False)
    with writing_to(tempfile.gettempdir()), tempfile.TemporaryDirectory() as saved:
        tf.saved_model.save(module, saved, module.run)
        return tf.lite.TFLiteConverter.from_saved_model(saved).convert(), {"features": shape}


class Lite:
    """Scores a window as a phone would."""

    def __init__(self, converted: bytes) -> None:
        try:
            from ai_edge_litert.interpreter import Interpreter
        except ImportError as error:
            raise EarmarkError("the export is checked in LiteRT (ai-edge-litert), which is not installed") from error
        self._run = Interpreter(model_content=converted).get_signature_runner()
        self._shapes = {name: details["shape"] for name, details in self._run.get_input_details().items()}

    def logits(self, features: Floats) -> Floats:
        if self._shapes.keys() == {"features"}:
            return self._run(features=features.astype(np.float32))["logits"]
        if "state" not in self._shapes:
            padded, mask = (np.zeros(self._shapes[name], np.float32) for name in ("features", "mask"))
            padded[0, : len(features)], mask[0, : len(features)] = features, 1
            return self._run(features=padded, mask=mask)["logits"][0]
        state, each = np.zeros(self._shapes["state"], np.float32), []
        for hop in features.reshape(-1, *self._shapes["features"]):
            outputs = self._run(features=hop, state=state)
            state = outputs["next_state"]
            each.append(outputs["logits"][0])
        return np.mean(each, axis=0)


def input_shapes(network: keras.Sequential, card: CustomCard) -> Shapes:
    """A stateful network takes a hop at a time, and any other a padded window."""
    segmentation = card.segmentation
    rows, width = FEATURES[card.features](
        np.zeros(segmentation.window * segmentation.hop_samples, "f"), segmentation.rate
    ).shape
    if size := state_size(network):
        return {"features": [1, HOP_FRAMES, width], "state": [1, size]}
    return {"features": [1, rows, width], "mask": [1, rows]}


def convert(network: keras.Sequential, shapes: Shapes) -> bytes:
    """Recurrent layers are unrolled, so that the file needs only LiteRT's built-in operators."""

    def run(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        hidden, state, next_states = inputs["features"], inputs.get("state"), list[tf.Tensor]()
        for layer in network.layers:
            if not isinstance(layer, layers.RNN):
                hidden = layer(hidden)
                continue
            starts = (len(next_states) + np.arange(state_count(layer))) * layer.units
            states = [tf.zeros((1, layer.units)) if state is None else state[:, at : at + layer.units] for at in starts]
            outputs = []
            for step in tf.unstack(hidden, axis=1):
                output, states = layer.cell(step, states)
                outputs.append(output)
            hidden, next_states = tf.stack(outputs, axis=1), [*next_states, *states]
        if state is None:
            return {"logits": masked_mean(hidden, inputs["mask"])}
        return {"logits": tf.reduce_mean(hidden, axis=1), "next_state": tf.concat(next_states, axis=1)}

    specs = {name: tf.TensorSpec(shape, name=name) for name, shape in shapes.items()}
    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_endpoint("serving_default", run, [specs])
    with writing_to(tempfile.gettempdir()), tempfile.TemporaryDirectory() as saved:
        archive.write_out(saved, verbose=False)
        return tf.lite.TFLiteConverter.from_saved_model(saved).convert()


def _difference(converted: bytes, model: CustomModel) -> float:
    """The most by which a probability differs, over synthetic sounds of every length."""
    lite, rng, card = Lite(converted), np.random.default_rng(0), model.card
    differences = []
    for hops in np.linspace(1, card.segmentation.window, _CHECKED_WINDOWS, dtype=int):
        window = any_sound(rng, hops * card.segmentation.hop_samples) / 20
        features = FEATURES[card.features](window, card.segmentation.rate)
        differences.append(np.abs(softmax(lite.logits(features)) - softmax(model.network(features))))
    return float(np.max(differences))
