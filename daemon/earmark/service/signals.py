"""What the daemon is asked to do by signals."""

import asyncio
import os
import signal
from collections.abc import Callable


class Signals:
    """SIGTERM asks for a stop, SIGINT or a second SIGTERM for a hurried one, and SIGHUP for a reload."""

    def __init__(self, on_reload: Callable[[], object]) -> None:
        self.stop, self.hurry = asyncio.Event(), asyncio.Event()
        self._on_reload = on_reload
        self._handle(signal.SIGTERM, self._terminate)
        self._handle(signal.SIGINT, self._interrupt)
        if hasattr(signal, "SIGHUP"):
            is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
            self._needs_terminal = _has_terminal() and not is_under_nohup
            self._handle(signal.SIGHUP, self._hang_up)

    @staticmethod
    def _handle(number: signal.Signals, handler: Callable[[], None]) -> None:
        """`loop.add_signal_handler` does not exist on Windows."""
        loop = asyncio.get_running_loop()
        # Once the loop has closed, all that is left to wait for is a thread whose work nobody wants.
        signal.signal(number, lambda *_: os._exit(0) if loop.is_closed() else loop.call_soon_threadsafe(handler))

    def _terminate(self) -> None:
        (self.hurry if self.stop.is_set() else self.stop).set()

    def _interrupt(self) -> None:
        self.hurry.set()
        self.stop.set()

    def _hang_up(self) -> None:
        # Closing a terminal sends SIGHUP too, and must not leave a microphone on.
        if self._needs_terminal and not _has_terminal():
            self.stop.set()
        elif not self.stop.is_set():
            self._on_reload()


def _has_terminal() -> bool:
    """Wherever the output goes."""
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True
