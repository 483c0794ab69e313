"""What long work needs: a cache, so that it resumes; threads; and a progress bar."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from earmark.common.text import printable
from earmark_training.cache import cached, digest

Item = TypeVar("Item")
Product = TypeVar("Product")

_RELEASE = version("earmark")
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    threads: int

    def path(self, kind: str, key: object) -> Path:
        """`key` must hold all that the product depends on."""
        return self.folder / kind / digest((_RELEASE, key))

    def cached(self, kind: str, key: object, make: Callable[[], Product]) -> Product:
        return cached(self.path(kind, key), make)

    def map(self, work: Callable[[Item], Product], items: Sequence[Item], title: str) -> list[Product]:
        pool = ThreadPoolExecutor(self.threads)
        try:
            return list(progress(pool.map(work, items), title, len(items)))
        finally:
            pool.shutdown(cancel_futures=True)


def progress(items: Iterable[Item], title: str, total: int, done: int = 0) -> Iterable[Item]:
    """Shown on a terminal only."""
    return tqdm(items, title, total, initial=done, bar_format=_BAR, disable=None, leave=False)


@contextmanager
def quietly() -> Iterator[None]:
    """TensorFlow writes notes straight to the error stream as it starts and converts, whatever its log level."""
    sys.stderr.flush()
    real = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(real, 2)
        os.close(real)


def echo(line: str) -> None:
    with tqdm.external_write_mode():
        print(printable(line), flush=True)
