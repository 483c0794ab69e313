"""Synthetic classes of sound, small models, and ways to run them in the engine."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from earmark import Settings
from earmark.custom.card import CustomCard, Segmentation
from earmark.custom.features import FEATURES
from earmark.custom.model import CustomModel, CustomModels, WindowNetwork
from earmark.engine.engine import Engine
from earmark.engine.models import Models
from earmark.engine.stream import StreamSpec
from earmark.models.graph_builder import Graph

FORMAT_1 = Path(__file__).with_name("format-1")
"""A model of `WHISTLES`, as the first release wrote it. Never write it again."""
WHISTLES = {"low": 700, "high": 9000, "higher": 10_800}
"""Only a model with a rate of its own can tell the last two apart."""


def whistle(hertz, seed, seconds=1.0, rate=24_000):
    """A warbling tone over faint noise. No two are alike."""
    rng, time = np.random.default_rng([seed, hertz]), np.arange(round(seconds * rate)) / rate
    contour = hertz * (rng.uniform(0.98, 1.02) + 0.02 * np.sin(rng.uniform(10, 40) * time + rng.uniform(0, 6)))
    tone = np.sin(2 * np.pi * np.cumsum(contour) / rate) * (1.2 + np.sin(rng.uniform(5, 30) * time))
    return (rng.uniform(0.05, 0.2) * tone + 0.001 * rng.standard_normal(len(time))).astype(np.float32)


def save(path, samples, rate=24_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path


def whistles(folder, count=8, classes=WHISTLES):
    for label, hertz in classes.items():
        for number in range(count):
            save(folder / label / f"{number}.wav", whistle(hertz, number))
    return folder


def constant_model(name, **logits):
    """One for speech, which always thinks the same."""
    graph, size = Graph(), FEATURES["moments"](np.ones(1600, np.float32), 16000).size
    nothing = graph.op("ReduceMax", graph.op("Mul", graph.input("features", [1, size]), 0.0), keepdims=0)
    graph.output("logits", graph.op("Add", nothing, np.array([*logits.values()], float)), [len(logits)])
    about = {"description": "", "licence": "", "family": "mlp", "features": "moments", "segmentation": Segmentation()}
    return CustomCard(name=name, labels=tuple(logits), **about), graph.serialise()


def write_model(folder, card, graph):
    folder.mkdir()
    (folder / "model.onnx").write_bytes(graph)
    card.write(folder)
    return folder


def in_memory(card, graph):
    return CustomModel(card, WindowNetwork(graph))


@cache
def _built_in():
    return Models.for_voices(Settings())


def open_stream(model, rate):
    engine = Engine(replace(_built_in(), custom=CustomModels([model])), Settings())
    return engine, engine.open(StreamSpec("test", rate, "samples"))


def events_of(model, chunks, rate):
    """All of a stream's events, with no language model."""
    (engine, stream), events = open_stream(model, rate), []
    for chunk in chunks:
        stream.feed(chunk)
        events += list(engine.run())
    stream.close()
    return [*events, *engine.run()]


def tops(events, name):
    """For each update, the top label or None."""
    return [(result := event.results[name]) and result.top for event in events if event.type == "update"]
