"""A stream's transcripts. They wait for the slow path to know the speaker's language, and nothing waits for them."""

from collections import deque
from collections.abc import Callable, Sequence

from earmark.engine.segment_text import language_shares, with_text
from earmark.engine.timeline import is_mixed
from earmark.events import End, Event, Status, Transcript
from earmark.words.transcription import PendingPhrase

_MOST_WAITING = 20
"""Phrases: a minute or two of speech."""
_MOST_KEPT = 10_000
"""As many as there may be segments."""


class Transcripts:
    def __init__(
        self, emit: Callable[[Event], None], label_of: Callable[[str], str], *, translates: bool, ends_with_words: bool
    ) -> None:
        self._emit, self._label_of = emit, label_of
        self._translates, self._ends_with_words = translates, ends_with_words
        self._waiting: deque[PendingPhrase] = deque()
        self._written: deque[Transcript] = deque(maxlen=_MOST_KEPT)
        self._end: End | None = None
        self.wanted: PendingPhrase | None = None
        """The phrase whose text it is waiting for."""

    @property
    def is_behind(self) -> bool:
        """A recording stands still from here on, and so never loses a phrase."""
        return len(self._waiting) >= _MOST_WAITING // 2

    def add(self, pending: PendingPhrase) -> None:
        if len(self._waiting) == _MOST_WAITING:
            lost = self._waiting.popleft().phrase
            message = f"the machine is too busy to transcribe the phrase from {lost.start:g} to {lost.end:g} s"
            self._emit(Status(code="transcript-skipped", message=message))
        self._waiting.append(pending)
        if not self.wanted:
            self.resume(None)

    def resume(self, parts: Sequence[Transcript | Status] | None) -> None:
        """Go on with what was made of the wanted phrase, or with None if that will not come."""
        for part in parts or ():
            if isinstance(part, Transcript):
                self._written.append(part)
            self._emit(part)
        previous = self._written[-1] if self._written else None
        self.wanted = self._waiting.popleft()._replace(previous=previous) if self._waiting else None
        if self._end and not self.wanted:
            self._add_text(self._end)
            self._emit(self._end)

    def finish(self, end: End) -> None:
        """It is given out after the last text, with that in its segments."""
        self._end = end
        if not self.wanted:
            self.resume(None)

    def release(self) -> None:
        self._waiting.clear()
        self._written.clear()
        self.wanted = self._end = None

    def _add_text(self, end: End) -> None:
        end.segments = with_text(end.segments, self._written, self._label_of)
        for segment in end.segments:
            segment.english = segment.english if self._translates else None
            segment.words = segment.words if self._ends_with_words else []
        has_borrowed, end.languages = end.mixed and not is_mixed(end.languages), language_shares(end.segments)
        end.mixed = has_borrowed or is_mixed(end.languages)
