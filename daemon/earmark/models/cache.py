"""Keeps the graphs that are made from downloaded weights, so that only the first start has to make them."""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from earmark.errors import ModelError

T = TypeVar("T")


def cached(
    name: str, folder: Path, load: Callable[[Path], T], write: Callable[[Path], None], report: Callable[[str], None]
) -> T:
    """If `load` raises `ModelError`, `write` fills the folder first. That appears whole or not at all."""
    try:
        try:
            return load(folder)
        except ModelError:
            folder.parent.mkdir(parents=True, exist_ok=True)
        report(f"preparing {name}" + f" again, because {folder} is damaged" * folder.exists())
        with FileLock(f"{folder}.lock"):
            try:
                return load(folder)  # Another process may have made it meanwhile.
            except ModelError:
                _replace(folder, write)
                return load(folder)
    except OSError as error:
        raise ModelError(f"cannot prepare {name} in {folder.parent}: {error}") from error


def check_file(path: Path, crc32: int) -> None:
    """A damaged graph can load and then answer wrongly."""
    if not path.exists() or zlib.crc32(path.read_bytes()) != crc32:
        raise ModelError(f"{path.parent} is damaged")


def _replace(folder: Path, write: Callable[[Path], None]) -> None:
    partial = folder.with_name(f"{folder.name}.partial")  # One name, so that what a killed process left is used again.
    try:
        partial.mkdir(exist_ok=True)
        write(partial)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
