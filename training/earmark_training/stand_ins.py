"""`python -m earmark_training.stand_ins MANIFEST --out DIR`

Finds stand-ins for a Whisper of the large-v3 family. Its attention rests on a few positions of the padding, whose
activations are huge. Clustering the encoder's output misses those sinks, so they are found first.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from earmark.audio.files import read
from earmark.common.units import RATE, Floats
from earmark.datasets.manifest import read_manifest
from earmark.errors import EarmarkError
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import fingerprint
from earmark.language.whisper.layers import WhisperLayers, layers
from earmark.language.whisper.model import spectrogram
from earmark.language.whisper.weights import load_weights
from earmark.models.network import Network
from earmark.words.loading import StandInsCard
from earmark_training.command import log, prepare, run
from earmark_training.language.stand_ins import FIRST_POSITION, POSITIONS

_CROPS, _CROP_SECONDS = 3, 3
_SINK_FACTOR = 4
"""Of a layer's usual peak. A sink's is tens of times that."""
_SINKS, _OTHERS = 7, 12


class _Probe(WhisperLayers):
    def build(self) -> bytes:
        """The padded encoder, with each token's largest activation after each layer."""
        op, peaks = self._op, []
        padding = self._graph.input("padding", ["silence", self._width])
        hidden = self._embed(padding, op("ConstantOfShape", op("Shape", padding, end=1)))
        for layer in layers(self._weights, "encoder"):
            hidden = self._feed_forward(self._self_attention(hidden, layer), layer)
            peaks.append(op("ReduceMax", op("Abs", hidden), [1]))
        self._graph.output("peaks", op("Concat", *peaks, axis=1), ["tokens", len(peaks)])
        self._graph.output("hidden", self._norm(hidden, "encoder.layer_norm"), ["tokens", self._width])
        return self._graph.serialise()


def find(manifest: Path, *, out: Path, model: str = "openai/whisper-large-v3-turbo") -> None:
    """Find the positions that stand in for a model's padding, on a few of a manifest's `train` rows.

    Args:
        manifest: A CSV file of recordings; docs/accuracy.md lists its columns.
        out: The folder to create.
        model: The Whisper model, as in the setting `transcript.model`.
    """
    prepare(out, threads=1)
    clips = [clip for clip in read_manifest(manifest) if clip.split in ("train", "") and clip.is_speech]
    if not (chosen := clips[:: max(1, len(clips) // _CROPS)][:_CROPS]):
        raise EarmarkError(f"{manifest} has no speech in the split `train`")
    weights = load_weights(LanguageSettings(model=model), any_bands=True)
    crops = [np.resize(read(clip.path), _CROP_SECONDS * RATE) for clip in chosen]
    out.mkdir(parents=True, exist_ok=True)
    StandInsCard(
        description=f"The positions that stand in for the padding of {model}.",
        licence="Apache-2.0",
        credits=[f"Found in {model} (Radford et al. 2022, OpenAI)"],
        fingerprint=fingerprint(weights),
        stand_ins=choose(*_activations(weights, crops)),
    ).write(out)
    log.info("wrote %s", out)


def choose(peaks: Floats, hidden: Floats) -> dict[int, float]:
    """Sinks are alike if they arise in the same layers, and the other positions if the encoder ends them alike."""
    excess, positions = np.log(peaks / np.median(peaks, axis=0)), np.arange(POSITIONS - len(peaks), POSITIONS)
    is_sink, stand_ins = excess.max(axis=1) > np.log(_SINK_FACTOR), dict[int, float]()
    for own, features, count in ((is_sink, excess, _SINKS), (~is_sink, hidden, _OTHERS)):
        if own.any():
            clusters = KMeans(min(count, own.sum()), n_init=10, random_state=0).fit(features[own])
            nearest = positions[own][pairwise_distances_argmin(clusters.cluster_centers_, features[own])]
            stand_ins |= zip(nearest.tolist(), np.bincount(clusters.labels_).astype(float).tolist(), strict=True)
    return stand_ins


def _activations(weights: Mapping[str, Floats], crops: list[Floats]) -> tuple[Floats, Floats]:
    """Of the positions that speech seldom reaches, as means over the crops."""
    network, runs = Network(_Probe(weights, quantise=True).build()), []
    for crop in crops:
        mel = spectrogram(crop, weights["encoder.conv1.weight"].shape[1])
        runs.append(network.run(mel=mel, padding=weights["encoder.embed_positions.weight"][len(mel) // 2 - 1 :]))
    peaks, hidden = (np.mean(outputs, axis=0)[FIRST_POSITION:] for outputs in zip(*runs, strict=True))
    return peaks, hidden


if __name__ == "__main__":
    run(find)
