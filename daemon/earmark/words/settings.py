"""The `[transcript]` table."""

from typing import Annotated, Literal

from pydantic import Field

from earmark.common.settings import ANY_CASE, Section
from earmark.language.settings import BEST_MODEL, ModelName


class TranscriptSettings(Section, frozen=True):
    enabled: bool = False
    model: ModelName = BEST_MODEL
    translate: bool = False
    chinese: Annotated[Literal["simplified", "traditional"], ANY_CASE] | None = None
    beam: int = Field(5, ge=1, le=10)

    @property
    def names_model(self) -> bool:
        return "model" in self.model_fields_set
