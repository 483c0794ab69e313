"""Fetches Whisper's weights and keeps the graph made from them."""

import hashlib
import logging
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from earmark.card import GRAPH_FILE, Card
from earmark.errors import ModelError
from earmark.language.codes import CODES
from earmark.language.whisper import Whisper
from earmark.settings import Settings

log = logging.getLogger(__name__)

PINNED_REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
WEIGHTS_FILE = "model.safetensors"

_GRAPH_VERSION = 1
"""Part of the cache key. Raise it whenever `whisper_graph` would write something else."""
_START_TOKEN = 50258
"""The language tokens follow it."""
_ENGLISH_ONLY_VOCABULARY = 51864


def load_whisper(settings: Settings, report: Callable[[str], None] = log.info) -> Whisper:
    """From the cache, or downloaded and converted first. `report` hears what is taking the time."""
    model = settings.language.model
    try:
        folder = _cache_folder(settings)
        try:
            return _open(folder)
        except ModelError:
            folder.parent.mkdir(parents=True, exist_ok=True)
        report(f"preparing {model}")
        with FileLock(f"{folder}.lock"):
            try:
                return _open(folder)  # Another process may have made it meanwhile.
            except ModelError:
                weights = weights_file(settings, report)
                report(f"converting {model}")
                _convert(weights, folder, model)
                return _open(folder)
    except OSError as error:
        raise ModelError(f"cannot prepare {model}: {error}") from error


class WhisperCard(Card, frozen=True):
    labels: tuple[str, ...] = CODES
    graph_crc32: int


def _open(folder: Path) -> Whisper:
    """A damaged graph can load and then answer wrongly, hence the checksum."""
    if WhisperCard.read(folder).graph_crc32 != _checksum(folder / GRAPH_FILE):
        raise ModelError(f"{folder} is damaged")
    return Whisper(folder)


def _checksum(path: Path) -> int | None:
    return zlib.crc32(path.read_bytes()) if path.exists() else None


def _local_weights(model: str) -> Path | None:
    """None for a name on huggingface.co."""
    folder = Path(model).expanduser()
    if not folder.is_dir() and model.count("/") == 1 and model[0] not in "./~":
        return None
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(f"language.model: {folder / WEIGHTS_FILE} does not exist")
    return folder / WEIGHTS_FILE


def _revision(settings: Settings) -> str:
    return settings.language.revision or PINNED_REVISIONS.get(settings.language.model, "main")


def _cache_folder(settings: Settings) -> Path:
    model = settings.language.model
    if weights := _local_weights(model):
        origin = f"{weights.resolve()} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
    else:
        origin = f"{model} {_revision(settings)}"
    key = hashlib.sha256(f"{origin} {_GRAPH_VERSION}".encode()).hexdigest()[:12]
    return (settings.cache_dir or platformdirs.user_cache_path("earmark")) / f"{Path(model).name}-{key}"


def weights_file(settings: Settings, report: Callable[[str], None] = log.info) -> Path:
    model = settings.language.model
    if weights := _local_weights(model):
        return weights

    # Imported here because most starts download nothing.
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Progress(tqdm):  # type: ignore[misc]
        """A bar on a terminal, and a percentage for `report`."""

        def __init__(self, *args: Any, **options: Any) -> None:
            self._done = options.get("initial", 0)
            super().__init__(total=options.get("total"), initial=self._done, desc=model, **_BAR)

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            before, self._done = self._done, self._done + (n or 0)
            if self.total and 10 * self._done // self.total > 10 * before // self.total:
                report(f"downloading {model}: {self._done / self.total:.0%} of {self.total / 1e6:.0f} MB")

    report(f"downloading {model} from huggingface.co")
    try:
        return Path(hf_hub_download(model, WEIGHTS_FILE, revision=_revision(settings), tqdm_class=Progress))
    except Exception as error:  # The hub's client passes on its HTTP library's errors.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot download {model} from huggingface.co ({cause}). Check the connection, "
            f"or put its {WEIGHTS_FILE} in a folder and name that folder as language.model"
        ) from error


_BAR: dict[str, Any] = {"unit": "B", "unit_scale": True, "leave": False, "disable": None}


def _convert(weights_path: Path, folder: Path, model: str) -> None:
    """The folder appears whole or not at all."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from earmark.features.mel import BANDS
    from earmark.language.whisper_graph import build

    try:
        weights = load_file(weights_path)
        vocabulary = len(weights["model.decoder.embed_tokens.weight"])
        bands = weights["model.encoder.conv1.weight"].shape[1]
    except (SafetensorError, KeyError, TypeError) as error:
        raise ModelError(f"{weights_path} is damaged, or is not a Whisper model ({error})") from error
    if vocabulary <= _ENGLISH_ONLY_VOCABULARY or bands != BANDS:
        raise ModelError(f"{model} must be a multilingual Whisper with {BANDS} mel bands: tiny to large-v2")
    graph = build(weights, _START_TOKEN, range(_START_TOKEN + 1, _START_TOKEN + 1 + len(CODES)), quantise=True)

    partial = folder.with_name(f"{folder.name}.partial")
    partial.mkdir(exist_ok=True)
    (partial / GRAPH_FILE).write_bytes(graph)
    WhisperCard(
        description=f"The encoder and one decoder step of {model}, in int8, for language only.",
        licence=f"that of {model}",
        credits=["Whisper: Radford et al. 2022, OpenAI"],
        graph_crc32=zlib.crc32(graph),
    ).write(partial)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
