"""What every kind of report does."""

from typing import ClassVar

from earmark.engine.offline import Party
from earmark.events import End, Event


class Report:
    """Each method returns the document's next text, so a long job's results are written as they come."""

    media_type: ClassVar[str] = "text/plain"
    suffix: ClassVar[str] = ".txt"
    is_subtitles: ClassVar[bool] = False
    """Those need a transcript, and hold one recording."""

    def add(self, party: Party, event: Event) -> str:
        return self.conclude(party, event) if isinstance(event, End) else ""

    def conclude(self, party: Party, end: End) -> str:
        raise NotImplementedError

    def note_failure(self, message: str) -> None:
        """A file was not read. The caller has told the user, so most reports leave it out."""

    def finish(self) -> str:
        return ""
