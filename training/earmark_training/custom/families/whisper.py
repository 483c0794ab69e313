"""The encoder of the daemon's own Whisper, frozen. A copy goes into the model, which later releases cannot change."""

import onnx
from onnx.utils import Extractor

from earmark.common.assets import ADAPTERS
from earmark.features.mel import BANDS
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import Adapter, fingerprint
from earmark.language.whisper.graph import build
from earmark.language.whisper.layers import layers
from earmark.language.whisper.weights import load_weights
from earmark.models.graph_builder import Graph
from earmark_training.custom.graphs import joined


def credit(settings: LanguageSettings) -> str:
    return f"Whisper: Radford et al. 2022, OpenAI; the encoder of {settings.model}, under that model's licence"


def encoder(settings: LanguageSettings) -> bytes:
    """The mean and deviation over time of every layer: the early ones know the voice, the late ones the words."""
    weights = load_weights(settings, report=lambda _: None)  # A real download shows a bar.
    own = fingerprint(weights)
    adapter = next((a for a in map(Adapter.read, ADAPTERS) if a.card.fingerprint == own), Adapter.plain(own))
    whole = build(adapter.applied_to(weights), voice_layers=len(layers(weights, "encoder")))
    without_decoder = Extractor(onnx.load_from_string(whole)).extract_model(["mel"], ["voice"])
    before, after = Graph(), Graph()
    before.output("mel", before.input("features", ["frames", BANDS]), ["frames", BANDS])
    after.output("embedding", after.op("Unsqueeze", after.input("voice", ["size"]), [0]), [1, "size"])
    return joined(before.serialise(), without_decoder.SerializeToString(), after.serialise())
