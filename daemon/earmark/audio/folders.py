"""Finds the recordings in a folder, and tells what else it holds."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from earmark.audio.files import Recording
from earmark.audio.headerless import HEADERLESS
from earmark.common.text import printable
from earmark.errors import AudioError

log = logging.getLogger(__name__)

_COMMON = (
    ".3gp .aac .aif .aifc .aiff .amr .au .avi .awb .caf .flac .m4a .m4b .mka .mkv .mov .mp2 .mp3 .mp4 .mpg "
    ".oga .ogg .ogv .opus .sph .spx .w64 .wav .wav16 .wav49 .wave .weba .webm .wma .wmv"
)
_SUFFIXES = {*_COMMON.split(), *HEADERLESS}


def _log_skipped(path: Path, reason: str) -> None:
    log.warning("passed over %s: %s", printable(str(path)), reason)


def recordings_in(
    folder: Path, on_error: Callable[[OSError], None], on_skip: Callable[[Path, str], None] = _log_skipped
) -> Iterator[Path]:
    """At any depth, in order: the files that are named like recordings or open as one. `on_skip` gets the rest."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        for is_folder, name in sorted([(False, name) for name in names] + [(True, name) for name in folders]):
            path = Path(parent, name)
            try:
                reason = _reason_to_skip(path, is_folder=is_folder)
            except OSError as error:
                on_error(error)
                continue
            if reason:
                on_skip(path, reason)
            elif not is_folder:
                yield path
        folders[:] = sorted(name for name in folders if not name.startswith("."))


def recordings_at(path: Path) -> list[Path]:
    """The file itself, or a folder's recordings, for work that stops at the first fault. The rest are logged."""

    def fail(error: OSError) -> NoReturn:
        raise AudioError(f"{error.filename}: {error.strerror}")

    if not (files := list(recordings_in(path, fail)) if path.is_dir() else [path]):
        raise AudioError(f"{path}: holds no recordings")
    return files


def _reason_to_skip(path: Path, *, is_folder: bool) -> str | None:
    if path.name.startswith("."):
        return "is hidden"
    if is_folder:
        return "is a link to a folder" if path.is_symlink() else None
    if path.suffix.lower() in _SUFFIXES:
        return None
    if not path.is_file():  # Opening a pipe would wait for its writer.
        return "is not an ordinary file"
    try:
        with Recording(path):
            return None
    except AudioError as error:
        return str(error).removeprefix(f"{path}: ")
