"""Keeps the graph made from Whisper's weights, so that only the first start has to make it."""

import hashlib
import shutil
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from earmark.common.assets import ADAPTERS
from earmark.errors import ModelError
from earmark.language.codes import TOKEN_CODES
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import Adapter, fingerprint
from earmark.language.whisper.model import Whisper
from earmark.language.whisper.weights import load_weights, origin
from earmark.models.card import GRAPH_FILE, Card
from earmark.models.network import check_provider

_GRAPH_VERSION = 4
"""Part of the cache key. Raise it whenever `graph.build` would write something else."""


class WhisperCard(Card, frozen=True):
    labels: tuple[str, ...] = TOKEN_CODES
    fingerprint: int
    graph_crc32: int


def load_whisper(language: LanguageSettings, cache: Path, report: Callable[[str], None]) -> Whisper:
    """From the cache, or downloaded and converted first. `report` is told what is taking the time."""
    check_provider(language.provider)
    adapters = [Adapter.read(folder) for folder in ([language.adapter] if language.adapter else ADAPTERS)]
    try:
        folder = cache / f"{Path(language.model).name}-{_key(language, adapters)}"
        try:
            return _open(folder, adapters, language.provider)
        except ModelError:
            cache.mkdir(parents=True, exist_ok=True)
        report(f"preparing {language.model}" + f" again, because {folder} is damaged" * folder.exists())
        with FileLock(f"{folder}.lock"):
            try:
                return _open(folder, adapters, language.provider)  # Another process may have made it meanwhile.
            except ModelError:
                _convert(language, adapters, folder, report)
                return _open(folder, adapters, language.provider)
    except OSError as error:
        raise ModelError(f"cannot prepare {language.model} in {cache}: {error}") from error


def _key(language: LanguageSettings, adapters: Sequence[Adapter]) -> str:
    key = hashlib.sha256(f"{origin(language)} {_GRAPH_VERSION}".encode())
    for adapter in adapters:
        key.update(repr(adapter.card.stand_ins).encode())
        for name in sorted(adapter.tensors):
            key.update(adapter.tensors[name].tobytes())
    return key.hexdigest()[:12]


def _fitting(adapters: Sequence[Adapter], fingerprint: int) -> Adapter:
    return next((a for a in adapters if a.card.fingerprint == fingerprint), Adapter.plain(fingerprint))


def _open(folder: Path, adapters: Sequence[Adapter], provider: str) -> Whisper:
    """A damaged graph can load and then answer wrongly, hence the checksum."""
    card, graph = WhisperCard.read(folder), folder / GRAPH_FILE
    if not graph.exists() or zlib.crc32(graph.read_bytes()) != card.graph_crc32:
        raise ModelError(f"{folder} is damaged")
    return Whisper(graph, _fitting(adapters, card.fingerprint), provider)


def _convert(
    language: LanguageSettings, adapters: Sequence[Adapter], folder: Path, report: Callable[[str], None]
) -> None:
    """The folder appears whole or not at all."""
    from earmark.language.whisper.graph import build

    weights = load_weights(language, report)
    adapter = _fitting(adapters, fingerprint(weights))
    if language.adapter and adapter is not adapters[0]:
        raise ModelError(f"language.adapter: {language.adapter} was trained for another model than {language.model}")
    report(f"converting {language.model}")
    graph = build(adapter.applied_to(weights))

    card = WhisperCard(
        description=f"The encoder and one decoder step of {language.model}, in int8, for language only.",
        licence=f"that of {language.model}",
        credits=["Whisper: Radford et al. 2022, OpenAI", *adapter.card.credits],
        fingerprint=adapter.card.fingerprint,
        graph_crc32=zlib.crc32(graph),
    )
    partial = folder.with_name(f"{folder.name}.partial")  # One name, so that what a killed process left is used again.
    try:
        partial.mkdir(exist_ok=True)
        (partial / GRAPH_FILE).write_bytes(graph)
        card.write(partial)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
