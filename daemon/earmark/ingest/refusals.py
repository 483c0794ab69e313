"""Counts refused calls and remembers them, since their routers may ask when there is room again."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from earmark.errors import RefusalCause, StreamRefusedError
from earmark.monitoring import metrics

_KEEP_SECONDS, _UNNAMED_SECONDS = 60, 5
_MOST_KEPT = 10_000
_KEPT_CHARACTERS = 256
"""An id may have been refused for its length."""


@dataclass(frozen=True)
class Refusal:
    call: str
    """Empty if it was refused before it had named itself."""
    message: str
    why: RefusalCause
    is_own: bool = True
    """Or else it is another replica's."""
    at: float = field(default_factory=time.monotonic)


class Refusals:
    def __init__(self, is_open: Callable[[str], object]) -> None:
        self._is_open = is_open
        self._recent: OrderedDict[str, Refusal] = OrderedDict()
        self.on_refused: list[Callable[[Refusal], None]] = []

    @contextmanager
    def noting(self, call: str | None) -> Iterator[None]:
        """Around whatever may refuse an arriving call. With None it is only counted, as nobody will wait for it."""
        try:
            yield
        except StreamRefusedError as error:
            metrics.CALLS_REFUSED.labels(error.why).inc()
            if call is not None and not self._is_open(call):  # Questions about an open id mean its stream.
                self.remember(refusal := Refusal(call[:_KEPT_CHARACTERS], str(error), error.why))
                for notice in self.on_refused:
                    notice(refusal)
            raise

    def remember(self, refusal: Refusal) -> None:
        self.forget(refusal.call)
        self._recent[refusal.call] = refusal
        if len(self._recent) > _MOST_KEPT:
            self._recent.popitem(last=False)

    def forget(self, call: str) -> None:
        self._recent.pop(call, None)

    def find(self, call: str, asked_at: float) -> Refusal | None:
        """That call's, or else an unnamed call's from about the time of the question, which may be it."""
        named, unnamed = self._recent.get(call[:_KEPT_CHARACTERS]), self._recent.get("")
        if named and asked_at - named.at < _KEEP_SECONDS:
            return named
        return unnamed if unnamed and abs(asked_at - unnamed.at) < _UNNAMED_SECONDS else None
