"""Whisper's first layers, which still hold the voice. They are too slow for live calls."""

import hashlib
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from earmark.common.units import HOP_FRAMES, Floats
from earmark.errors import ModelError
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import Adapter, AdapterCard, fingerprint
from earmark.language.whisper.model import spectrogram
from earmark.language.whisper.weights import load_weights, origin
from earmark.models.cache import cached, check_file
from earmark.models.card import GRAPH_FILE, Card
from earmark.models.network import Network

_GRAPH_VERSION = 1
"""Part of the cache key. Raise it whenever `graph.build_early` would write something else."""
_HOP_TOKENS = HOP_FRAMES // 2
BREAK_HOPS, _WINDOW_HOPS = 3, 30
"""A window ends at such a pause, and is no longer than this, so that it seldom holds two voices."""


class Layers(BaseModel, frozen=True):
    """Which ones, of which weights."""

    numbers: tuple[int, ...]
    """Counted from 1."""
    fingerprint: int
    stand_ins: dict[int, float]


class _GraphCard(Card, frozen=True):
    graph_crc32: int


class EarlyWhisper:
    def __init__(self, folder: Path) -> None:
        check_file(folder / GRAPH_FILE, _GraphCard.read(folder).graph_crc32)
        self._network = Network(folder / GRAPH_FILE)

    def statistics(self, hops: Floats) -> Floats:
        """From a window's samples, with a row for each hop, to each hop's means and then its deviations."""
        (tokens,) = self._network.run(mel=spectrogram(hops.ravel().astype(np.float32)))
        by_hop = tokens[: len(hops) * _HOP_TOKENS].reshape(len(hops), _HOP_TOKENS, -1)
        return np.hstack([by_hop.mean(axis=1), by_hop.std(axis=1)])


def windows(numbers: np.ndarray) -> list[np.ndarray]:
    """From the numbers of the hops of speech to the indices of those that Whisper hears together."""
    phrases = np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers) > BREAK_HOPS) + 1)
    return [window for phrase in phrases for window in np.array_split(phrase, -(-len(phrase) // _WINDOW_HOPS))]


def graph_folder(whisper: LanguageSettings, layers: Layers, cache: Path) -> Path:
    key = hashlib.sha256(f"{origin(whisper)} {layers} {_GRAPH_VERSION}".encode()).hexdigest()[:12]
    return cache / f"voices-{Path(whisper.model).name}-{key}"


def load_early_whisper(
    whisper: LanguageSettings, layers: Layers, cache: Path, report: Callable[[str], None]
) -> EarlyWhisper:
    """From the cache, or downloaded and converted first. `report` is told what is taking the time."""
    write = partial(_convert, whisper, layers, report)
    return cached(f"{whisper.model} for voices", graph_folder(whisper, layers, cache), EarlyWhisper, write, report)


def _convert(whisper: LanguageSettings, layers: Layers, report: Callable[[str], None], folder: Path) -> None:
    from earmark.language.whisper.graph import build_early

    weights = load_weights(whisper, report)
    if fingerprint(weights) != layers.fingerprint:
        raise ModelError(f"the second pass was fitted for another Whisper than {whisper.model}")
    card = AdapterCard(description="", licence="", fingerprint=layers.fingerprint, stand_ins=layers.stand_ins)
    (folder / GRAPH_FILE).write_bytes(graph := build_early(Adapter(card).applied_to(weights), layers.numbers))
    _GraphCard(
        description=f"The first layers of the encoder of {whisper.model}, in int8.",
        licence=f"that of {whisper.model}",
        credits=["Whisper: Radford et al. 2022, OpenAI"],
        graph_crc32=zlib.crc32(graph),
    ).write(folder)
