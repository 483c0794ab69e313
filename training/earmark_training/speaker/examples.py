"""Augmented recordings, as the backbone's outputs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.audio.resample import resample
from earmark.common.units import HOP_FRAMES, HOP_SAMPLES, RATE, Floats
from earmark.models.graph_builder import Graph
from earmark.models.network import Network
from earmark.speakers.embedding.model import REST_HOPS
from earmark_training.augment import augment
from earmark_training.corpus import Source
from earmark_training.speaker.backbone import BANDS, LAYERS, UNITS, add_backbone

_SPEEDS = (1, 0.9, 1.1)
"""A voice that is slowed or hurried counts as another person's."""
_MOST_CLIPS_A_SPEAKER = 8
_FEWEST_HOPS, _MOST_HOPS = 4, 100
_BATCH = 96


class Example(NamedTuple):
    """The hops of speech in one augmented copy of one recording."""

    speaker: str
    speed: float
    source: int
    peers: str
    """Speakers who share this differ in little but their voices."""
    is_telephone: bool
    spectra: Floats
    activations: Floats
    age: Floats


class _Speech(NamedTuple):
    source: int
    hops: Floats
    is_fresh: np.ndarray


def make_examples(sources: Sequence[Source], noises: Sequence[Floats], number: int, seed: int) -> Iterator[Example]:
    """Copies come in pairs of one speed: wideband, then telephone."""
    rng = np.random.default_rng([seed, number])
    speed, is_telephone = _SPEEDS[number // 2 % len(_SPEEDS)], bool(number % 2)
    graph = Graph()
    backbone = add_backbone(graph)
    graph.output("spectra", backbone.spectra, ["streams", HOP_FRAMES, BANDS])
    graph.output("activations", backbone.activations, ["streams", LAYERS * UNITS])
    graph.output("age", backbone.age, ["streams", 1])
    network = Network(graph.serialise())

    chosen = sorted(_fair_share(rng, sources), key=lambda index: sources[index].speech.sum())
    speeches = (_speech(rng, sources, index, noises, speed, is_telephone) for index in chosen)
    usable = (speech for speech in speeches if len(speech.hops) >= _FEWEST_HOPS)
    while batch := list(islice(usable, _BATCH)):
        for speech, outputs in zip(batch, _run(network, batch), strict=True):
            source = sources[speech.source]
            yield Example(source.clip.speaker, speed, speech.source, _peers(source), is_telephone, *outputs)


def _peers(source: Source) -> str:
    return f"{source.clip.set or '-'} {source.clip.language}"


def _fair_share(rng: Generator, sources: Sequence[Source]) -> Iterator[int]:
    counts: Counter[str] = Counter()
    for index in rng.permutation(len(sources)).tolist():
        clip = sources[index].clip
        counts[clip.speaker] += 1
        if clip.is_speech and clip.speaker and counts[clip.speaker] <= _MOST_CLIPS_A_SPEAKER:
            yield index


def _speech(
    rng: Generator, sources: Sequence[Source], index: int, noises: Sequence[Floats], speed: float, is_telephone: bool
) -> _Speech:
    source = sources[index]
    samples = resample(source.samples.astype(np.float32), round(RATE * speed), RATE)
    samples = augment(rng, samples, noises, telephone_share=is_telephone).astype(np.float32)
    hops = samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    middles = ((np.arange(len(hops)) + 0.5) * HOP_FRAMES * speed).astype(int)
    spoken = np.flatnonzero(source.speech.take(middles, mode="clip") > 0.5)[:_MOST_HOPS]
    return _Speech(index, hops[spoken], np.diff(spoken, prepend=-np.inf) > REST_HOPS)


def _run(network: Network, batch: Sequence[_Speech]) -> list[list[Floats]]:
    states = np.tile(network.first_state(), (len(batch), 1))
    per_hop: list[list[tuple[Floats, ...]]] = [[] for _ in batch]
    for hop in range(max(len(speech.hops) for speech in batch)):
        rows = [row for row, speech in enumerate(batch) if hop < len(speech.hops)]
        states[[row for row in rows if batch[row].is_fresh[hop]]] = 0
        inputs = {"samples": np.array([batch[row].hops[hop] for row in rows]), "state": states[rows]}
        states[rows], *outputs = network.run("next_state", "spectra", "activations", "age", **inputs)
        for row, *own in zip(rows, *outputs, strict=True):
            per_hop[row].append(tuple(own))
    return [[np.array(column, np.float16) for column in zip(*hops, strict=True)] for hops in per_hop]
