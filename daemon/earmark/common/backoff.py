"""Exponential backoff."""


class Backoff:
    """The waits between the attempts at something that keeps failing."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first = self._wait = first_seconds
        self._longest = longest_seconds

    def next_wait(self) -> float:
        wait, self._wait = self._wait, min(2 * self._wait, self._longest)
        return wait

    def reset(self) -> None:
        """After a success."""
        self._wait = self._first
