"""The `[speakers]` table."""

from pydantic import Field

from earmark.common.settings import Section


class SpeakerSettings(Section, frozen=True):
    model: str | None = Field(None, min_length=1)
    prior: float = Field(0.5, gt=0, lt=1)
    threshold: float = Field(0.4, gt=0, lt=1)
