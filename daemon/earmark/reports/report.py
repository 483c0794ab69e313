"""What every kind of report does."""

from typing import ClassVar

from earmark.engine.offline import Party, SplitChannels
from earmark.events import End, Event


class Report:
    """Each method returns the document's next text, so a long job's results are written as they come."""

    media_type: ClassVar[str] = "text/plain"
    suffix: ClassVar[str] = ".txt"
    is_subtitles: ClassVar[bool] = False
    """Those need a transcript, and hold one recording."""
    reads_decisions: ClassVar[bool] = False
    reads_updates: ClassVar[bool] = False
    split_channels: ClassVar[SplitChannels] = "auto"
    """Unless the user says."""

    def add(self, party: Party, event: Event) -> str:
        return self.conclude(party, event) if isinstance(event, End) else ""

    def conclude(self, party: Party, end: End) -> str:
        raise NotImplementedError

    def note_failure(self, message: str, file: str | None = None) -> None:
        """Something was not read: the recording or folder `file`, or else a file that is neither.

        The caller has told the user, so only the reports that are passed on to others hold it.
        """

    def finish(self) -> str:
        return ""
