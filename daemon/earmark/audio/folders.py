"""Finds the recordings in a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from earmark.audio.files import HEADERLESS, Recording
from earmark.errors import AudioError

_COMMON = (
    ".3gp .aac .aif .aifc .aiff .al .amr .au .avi .caf .flac .g722 .gsm .m4a .m4b .mka .mkv .mov .mp2 .mp3 .mp4 .mpg "
    ".oga .ogg .ogv .opus .pcm .raw .sln .sph .spx .ul .w64 .wav .wave .weba .webm .wma .wmv"
)
_SUFFIXES = {*_COMMON.split(), *HEADERLESS}


def recordings_in(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """At any depth, in order, but for hidden ones: the files that are named like recordings or open as one."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in sorted(Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in _SUFFIXES or (path.is_file() and _opens(path)):
                yield path


def _opens(path: Path) -> bool:
    try:
        with Recording(path):
            return True
    except AudioError:
        return False
