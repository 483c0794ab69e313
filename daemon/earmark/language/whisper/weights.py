"""Finds Whisper's weights, in a folder or on huggingface.co."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tqdm import tqdm

from earmark.common.units import Floats
from earmark.errors import ModelError
from earmark.features.mel import BANDS
from earmark.language.settings import LanguageSettings
from earmark.models.downloads import WEIGHTS_FILE, download_weights

log = logging.getLogger(__name__)

PINNED_REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}

_ENGLISH_ONLY_VOCABULARY = 51864
_BAR: dict[str, Any] = {"unit": "B", "unit_scale": True, "leave": False, "disable": None}


def origin(settings: LanguageSettings) -> str:
    """Changes whenever the weights may have. It needs no connection."""
    if path := _local_file(settings.model):
        return f"{path.resolve()} {path.stat().st_size} {path.stat().st_mtime_ns}"
    return f"{settings.model} {_revision(settings)}"


def load_weights(
    settings: LanguageSettings, report: Callable[[str], None] = log.info, *, any_bands: bool = False
) -> dict[str, Floats]:
    path = _local_file(settings.model) or _download(settings, report)
    try:
        weights = {name.removeprefix("model."): a.astype(np.float32, copy=False) for name, a in load_file(path).items()}
        vocabulary, bands = len(weights["decoder.embed_tokens.weight"]), weights["encoder.conv1.weight"].shape[1]
    except (SafetensorError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is damaged, or is not a Whisper model ({error})") from error
    if vocabulary <= _ENGLISH_ONLY_VOCABULARY:
        raise ModelError(f"{settings.model} knows only English, and must be a multilingual Whisper")
    if bands != BANDS and not any_bands:
        raise ModelError(f"{settings.model} must be a multilingual Whisper with {BANDS} mel bands: tiny to large-v2")
    return weights


def has_weights(settings: LanguageSettings) -> bool:
    """Whether they need no download."""
    from huggingface_hub import try_to_load_from_cache  # Most starts do not ask.

    return bool(_local_file(settings.model)) or isinstance(
        try_to_load_from_cache(settings.model, WEIGHTS_FILE, revision=_revision(settings)), str
    )


def lacks_file(settings: LanguageSettings, name: str) -> bool:
    """Whether the weights are in a folder without it."""
    weights = _local_file(settings.model)
    return weights is not None and not weights.with_name(name).is_file()


def other_file(settings: LanguageSettings, name: str) -> Path:
    """One that comes with the weights."""
    return _local_file(settings.model, name) or download_weights(
        settings.model, _revision(settings), "as language.model", file=name
    )


def _local_file(model: str, name: str = WEIGHTS_FILE) -> Path | None:
    """None for a name on huggingface.co."""
    folder = Path(model).expanduser()
    if not folder.is_dir() and model.count("/") == 1 and model[0] not in "./~":
        return None
    if not (folder / name).is_file():
        raise ModelError(f"language.model: {folder / name} does not exist")
    return folder / name


def _revision(settings: LanguageSettings) -> str:
    return settings.revision or PINNED_REVISIONS.get(settings.model, "main")


def _download(settings: LanguageSettings, report: Callable[[str], None]) -> Path:
    model = settings.model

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
    return download_weights(model, _revision(settings), "as language.model", Progress)
