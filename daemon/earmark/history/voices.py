"""Keeps the names in the history in step with what users do to the enrolled voices."""

from collections.abc import Iterable

from earmark.errors import StoreError
from earmark.history.names import successors_of
from earmark.history.store import HistoryStore
from earmark.speakers.store import Store


class NameChanges:
    """The removals and renamings that the history has yet to follow. Its methods wait for the disk."""

    def __init__(self, history: HistoryStore, voices: Store, other_names: Iterable[str] = ()) -> None:
        """`other_names` may be in events that are not written yet."""
        self._history, self._voices, self._faults = history, voices, list[StoreError]()
        with voices.reading() as contents:
            self._former, enrolled = contents.former_names(), contents.voiceprints()
        names = {*history.speakers(self._faults), *other_names} if self._former else ()
        self.successors = successors_of(names, self._former, enrolled)
        self.enrolled = {voiceprint.name for voiceprint in enrolled}

    def apply(self) -> None:
        if self.successors:
            self._history.rename_speakers(self.successors)
        if self._faults:
            raise self._faults[0]

    def forget(self) -> None:
        """Once no event can bring a former name any more."""
        if self._former:
            self._voices.forget_former_names(self._former)
