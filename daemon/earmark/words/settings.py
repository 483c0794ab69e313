"""The `[transcript]` table."""

from pydantic import Field

from earmark.common.settings import Section
from earmark.language.settings import ModelName


class TranscriptSettings(Section, frozen=True):
    enabled: bool = False
    model: ModelName | None = None
    translate: bool = False
    beam: int = Field(5, ge=1, le=10)
