"""Results kept on disk, so that an interrupted run can resume."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from earmark.common.atomic import staged
from earmark.settings import Settings

T = TypeVar("T")

_VERSION = 3
"""Raise it when the same input would give another result, or a pickled class or a checkpoint's key is renamed."""


def work_folder(chosen: Path | None) -> Path:
    return chosen or Settings.load().cache_folder / "training"


def cached(path: Path, make: Callable[[], T]) -> T:
    if not path.exists():
        content = pickle.dumps(make())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with staged(path) as partial:  # Another thread may be making the same.
                partial.write_bytes(content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path.parent)) from error
    return pickle.loads(path.read_bytes())


def digest(value: object) -> str:
    """Every cached path has one in it, so another version's files are never read."""
    return hashlib.sha256(repr((_VERSION, value)).encode()).hexdigest()[:16]
