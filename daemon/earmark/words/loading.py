"""Loads Whisper as a recogniser, converting its weights the first time."""

import hashlib
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from earmark.common.assets import TURBO_STAND_INS
from earmark.features.mel import BANDS
from earmark.language.settings import LanguageSettings
from earmark.language.whisper.adapter import fingerprint
from earmark.language.whisper.cache import adapters_for, fitting_adapter
from earmark.language.whisper.weights import load_weights, origin, other_file
from earmark.models.cache import cached, check_file
from earmark.models.card import Card
from earmark.models.network import check_provider
from earmark.words.recogniser import DECODER_FILE, ENCODER_FILE, PROJECTION_FILE, Recogniser
from earmark.words.vocabulary import TOKENIZER_FILE, Vocabulary

_GRAPH_VERSION = 3
"""Part of the cache key. Raise it whenever `graph` would write something else."""


class RecogniserCard(Card, frozen=True):
    fingerprint: int
    bands: int
    crc32: dict[str, int]
    """Of each file."""


class StandInsCard(Card, frozen=True):
    """For a model that has no adapter, since it cannot serve as a language model."""

    kind: Literal["stand-ins"] = "stand-ins"
    fingerprint: int
    stand_ins: dict[int, float]


def load_recogniser(whisper: LanguageSettings, cache: Path, report: Callable[[str], None]) -> Recogniser:
    """From the cache, or downloaded and converted first. `report` is told what is taking the time."""
    check_provider(whisper.provider)
    folder, name = _folder(whisper, cache), f"{whisper.model} for words"
    return cached(name, folder, partial(_open, whisper), partial(_convert, whisper, report), report)


def is_converted(whisper: LanguageSettings, cache: Path) -> bool:
    return _folder(whisper, cache).is_dir()


def _folder(whisper: LanguageSettings, cache: Path) -> Path:
    key = hashlib.sha256(f"{origin(whisper)} {_GRAPH_VERSION}".encode()).hexdigest()[:12]
    return cache / f"words-{Path(whisper.model).name}-{key}"


def _open(whisper: LanguageSettings, folder: Path) -> Recogniser:
    card = RecogniserCard.read(folder)
    for name, crc32 in card.crc32.items():
        check_file(folder / name, crc32)
    return Recogniser(folder, _stand_ins(whisper, card), whisper.provider)


def _stand_ins(whisper: LanguageSettings, card: RecogniserCard) -> dict[int, float]:
    """The large-v3 family works only with stand-ins that were found for its very weights."""
    if card.bands == BANDS:
        return fitting_adapter(adapters_for(whisper), card.fingerprint).card.stand_ins
    turbo = StandInsCard.read(TURBO_STAND_INS)
    return turbo.stand_ins if turbo.fingerprint == card.fingerprint else {}


def _convert(whisper: LanguageSettings, report: Callable[[str], None], folder: Path) -> None:
    from earmark.words.graph import build_decoder, build_encoder, build_projection

    Vocabulary(tokenizer := other_file(whisper, TOKENIZER_FILE))  # Any fault in it shows before the long download.
    weights = load_weights(whisper, report, any_bands=True)
    report(f"converting {whisper.model} for words")
    files = {
        ENCODER_FILE: build_encoder(weights),
        DECODER_FILE: build_decoder(weights),
        PROJECTION_FILE: build_projection(weights),
        TOKENIZER_FILE: tokenizer.read_bytes(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    RecogniserCard(
        description=f"The encoder and the decoder of {whisper.model}, in int8.",
        licence=f"that of {whisper.model}",
        credits=["Whisper: Radford et al. 2022, OpenAI"],
        fingerprint=fingerprint(weights),
        bands=weights["encoder.conv1.weight"].shape[1],
        crc32={name: zlib.crc32(content) for name, content in files.items()},
    ).write(folder)
