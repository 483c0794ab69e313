"""Keeps interrupted downloads from filling the Hugging Face cache.

Its client gives each download a file of its own and never resumes it. It removes that file after an exception, but not
when the process ends first.
"""

import atexit
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock


@contextmanager
def without_leftovers(repository: str) -> Iterator[None]:
    """Around a download. What a killed process left is removed first."""
    from huggingface_hub.constants import HF_HUB_CACHE  # Most starts download nothing.

    cache, name = Path(HF_HUB_CACHE), "--".join(["models", *repository.split("/")])

    def unfinished() -> set[Path]:
        return set((cache / name / "blobs").glob("*.*.incomplete"))

    for file in unfinished():
        # Whoever is still downloading holds this lock, and the timeout is an OSError.
        with suppress(OSError), FileLock(cache / ".locks" / name / f"{file.name.partition('.')[0]}.lock", timeout=0):
            file.unlink()
    others = unfinished()

    def remove_own() -> None:
        for file in unfinished() - others:
            with suppress(OSError):
                file.unlink()

    def terminate(*_: object) -> None:
        remove_own()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    with ExitStack() as undo:
        atexit.register(remove_own)  # The daemon stops without waiting for the thread that downloads.
        undo.callback(atexit.unregister, remove_own)
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        yield
