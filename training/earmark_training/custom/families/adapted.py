"""The built-in language model's scores, corrected by a linear layer that has learnt from the user's own calls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark.common.units import FRAMES_PER_SECOND
from earmark.datasets.manifest import Clip
from earmark.features.mel import BANDS
from earmark.language.candidates import UNSUPPORTED
from earmark.language.codes import CODES, TOKEN_CODES
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import CANTONESE, LANGUAGE_BIAS, LENGTH_BIAS, Adapter
from earmark.language.whisper.model import PADDING_FRAMES
from earmark.models.graph_builder import Graph, Value
from earmark_training.custom.families import classical, whisper
from earmark_training.custom.families.task import Fitted, TrainingTask
from earmark_training.custom.graphs import joined

_CORRECTION_NATS = 15.0
"""What the layer's full confidence is worth against the built-in scores."""


def languages_of(labels: Sequence[str]) -> list[str] | None:
    """The language of each, as in `es-MX` and `ur+en`, unless one names none."""
    codes = [Clip.model_validate({"path": "", "language": label}).language.partition("+")[0] for label in labels]
    return codes if set(codes) <= set(CODES) else None


def encoder(settings: LanguageSettings) -> bytes:
    """A row of the calibrated score of each of `CODES`, then the statistics of the encoder's layers."""
    graphs, adapter = whisper.parts(settings, "logits", "voice")
    op = (graph := Graph()).op
    frames = op("Cast", op("Shape", graph.input("mel", ["frames", BANDS]), end=1), to=1)
    seconds = op("Div", op("Sub", frames, float(PADDING_FRAMES)), float(FRAMES_PER_SECOND))
    scores = _calibrated(graph, graph.input("logits", [1, len(TOKEN_CODES)]), seconds, adapter)
    voice = op("Unsqueeze", graph.input("voice", ["size"]), [0])
    graph.output("embedding", op("Concat", scores, voice, axis=1), [1, "width"])
    return joined(*graphs, graph.serialise())


def fit(task: TrainingTask) -> Fitted:
    op = (graph := Graph()).op
    features = graph.input("features", shape := task.train.features[0].shape)
    scores, voice = op("Slice", features, [0], [len(CODES)], [1]), op("Slice", features, [len(CODES)], [shape[1]], [1])
    voices = np.fromiter((row[:, len(CODES) :] for row in task.train.features), object)
    correction, *tail = classical.scaled_scores(
        graph, voice, replace(task, train=replace(task.train, features=voices)), classical.ridge
    )
    logits = op("Mul", correction, _CORRECTION_NATS)
    if languages := languages_of(task.labels):
        own = op("LogSoftmax", op("Gather", scores, [*map(CODES.index, languages)], axis=1))
        logits = op("Add", logits, op("Max", own, -_CORRECTION_NATS))  # So that no class is beyond correction.
    return classical.finished(graph, [logits, *([scores] if task.tail == "languages" else tail)])


def _calibrated(graph: Graph, logits: Value, seconds: Value, adapter: Adapter) -> Value:
    """As `Adapter.calibrated`."""
    op, tensors, scale = graph.op, adapter.tensors, adapter.card.scale
    bias = op("Add", op("Div", tensors.get(LENGTH_BIAS, 0.0), seconds), tensors.get(LANGUAGE_BIAS, 0.0))
    factor = op("Div", op("Mul", seconds, float(scale.limit)), op("Add", seconds, float(scale.half_seconds)))
    scores = op("Mul", op("Add", logits, bias), factor)
    if CANTONESE not in tensors:
        return op("Concat", scores, [[UNSUPPORTED]], axis=1)
    weights, intercept = tensors[CANTONESE][:-1], tensors[CANTONESE][-1:]
    odds = op("Gemm", logits, (weights - weights.mean())[:, None], intercept)
    is_chinese = np.array([TOKEN_CODES]) == "zh"
    cantonese = op("Sub", op("Gather", scores, [TOKEN_CODES.index("zh")], axis=1), op("Softplus", op("Neg", odds)))
    return op("Concat", op("Sub", scores, op("Mul", op("Softplus", odds), 1.0 * is_chinese)), cantonese, axis=1)
