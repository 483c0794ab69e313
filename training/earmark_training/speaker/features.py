"""What is measured in each hop, before the projection: the LSTM's view, and a spectral one that knows the sound."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.fft import dct
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

from earmark.common.units import HOP_FRAMES, Floats
from earmark.models.graph_builder import Graph, Value
from earmark.models.network import Network
from earmark_training.speaker.backbone import BANDS, LAYERS, UNITS, Backbone, compact
from earmark_training.speaker.examples import Example
from earmark_training.speaker.resemblyzer import pretrained_weights

_SOUNDS = 32
_CEPSTRA, _SORTING_CEPSTRA = 56, 16
_SOFTNESS = 0.4
_FRAMES_TO_FIT = 50_000
_LOUD_BANDS = -6.0
_DCT = dct(np.eye(BANDS), norm="ortho")[:, :_CEPSTRA]

VIEWS = (slice(0, (LAYERS + 1) * UNITS + 2 * BANDS), slice(-_SOUNDS * _CEPSTRA, None))


class BackgroundModel(NamedTuple):
    """What is known about speech in general."""

    sounds: GaussianMixture
    typical: Floats
    """Each sound's mean cepstra."""
    narrowband: LogisticRegression

    @classmethod
    def fit(cls, rng: Generator, examples: Sequence[Example]) -> "BackgroundModel":
        drawn = [examples[index] for index in rng.integers(len(examples), size=_FRAMES_TO_FIT)]
        hops = np.array([example.spectra[rng.integers(len(example.spectra))] for example in drawn], np.float32)
        cepstra = hops[:, 0] @ _DCT
        sounds = GaussianMixture(_SOUNDS, covariance_type="diag", tol=0.01, init_params="k-means++", random_state=0)
        shares = sounds.fit(cepstra[:, :_SORTING_CEPSTRA]).predict_proba(cepstra[:, :_SORTING_CEPSTRA])
        narrowband = LogisticRegression(solver="newton-cholesky").fit(
            hops.mean(1, float), [e.is_telephone for e in drawn]
        )
        return cls(sounds, shares.T @ cepstra / shares.sum(axis=0)[:, None], narrowband)


class HopFeatures(NamedTuple):
    features: Value
    weight: Value
    """An LSTM that has only just started knows little."""
    narrowband: Value


def add_features(graph: Graph, backbone: Backbone, background: BackgroundModel) -> HopFeatures:
    op, weights, line = graph.op, pretrained_weights(), background.narrowband
    top = op("Slice", backbone.activations, [-UNITS], [LAYERS * UNITS], [1])
    embedding = op("Relu", op("Gemm", top, compact(graph, weights["linear.weight"].T), weights["linear.bias"]))
    embedding = op("Div", embedding, op("Add", op("ReduceL2", embedding, [1]), 1e-6))
    spectrum, peaks = (
        op("ReduceMean", frames, [1], keepdims=0)
        for frames in (backbone.spectra, op("Max", backbone.spectra, _LOUD_BANDS))
    )
    return HopFeatures(
        op(
            "Concat", backbone.activations, embedding, spectrum, peaks, _deviations(graph, backbone, background), axis=1
        ),
        op("Div", op("Add", backbone.age, 1.0), op("Add", backbone.age, 2.0)),
        op("Sigmoid", op("Gemm", spectrum, line.coef_.T, line.intercept_)),
    )


def _deviations(graph: Graph, backbone: Backbone, background: BackgroundModel) -> Value:
    """How this voice's version of each sound departs from the typical one: a mixture's first-order statistics."""
    op, means, variances = graph.op, background.sounds.means_, background.sounds.covariances_
    cepstra = op("MatMul", backbone.spectra, _DCT)
    low = op("Slice", cepstra, [0], [_SORTING_CEPSTRA], [2])
    terms = op("Concat", low, op("Mul", low, low), axis=2)
    factors = np.hstack([means / variances, -0.5 / variances]).T
    offsets = np.log(background.sounds.weights_) - 0.5 * (means**2 / variances + np.log(variances)).sum(axis=1)
    shares = op("Softmax", op("Add", op("MatMul", terms, _SOFTNESS * factors), _SOFTNESS * offsets))
    shares = op("Transpose", shares, perm=[0, 2, 1])
    expected = op("Mul", op("ReduceSum", shares, [2]), background.typical)
    return op("Flatten", op("Sub", op("MatMul", shares, cepstra), expected))


def extract_features(examples: Iterable[Example], background: BackgroundModel) -> Iterable[list[Floats]]:
    """The `HopFeatures` of each example's hops."""
    graph = Graph()
    shapes = {"spectra": [HOP_FRAMES, BANDS], "activations": [LAYERS * UNITS], "age": [1]}
    backbone = Backbone(*(graph.input(name, ["hops", *shape]) for name, shape in shapes.items()))
    for name, value in add_features(graph, backbone, background)._asdict().items():
        graph.output(name, value, ["hops", f"{name}_size"])
    network = Network(graph.serialise())
    for example in examples:
        yield network.run(**{name: getattr(example, name).astype(np.float32) for name in shapes})
