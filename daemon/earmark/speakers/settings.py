"""The `[speakers]` table."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from earmark.common.assets import DIARIZATION_MODEL
from earmark.common.settings import Folder, Section
from earmark.language.settings import BEST_MODEL, ModelName

MOST_VOICES = 32
"""That a stream tells apart at a time."""
SpeakerCount = Annotated[int, Field(ge=1, le=MOST_VOICES)]


def speaker_count(value: object) -> int:
    """From a call's parameter or an argument. Raises `ValueError`."""
    with suppress(ValidationError):
        if not isinstance(value, bool):
            return TypeAdapter[int](SpeakerCount).validate_python(value)
    raise ValueError(f"must be a whole number from 1 to {MOST_VOICES}, not {value!r}")


class SpeakerSettings(Section, frozen=True):
    model: str | None = Field(None, min_length=1)
    diarization: Folder = DIARIZATION_MODEL
    second_pass: ModelName = BEST_MODEL
    prior: float = Field(0.4, gt=0, lt=1)
    threshold: float = Field(0.4, gt=0, lt=1)

    @property
    def second_pass_folder(self) -> Path:
        return self.diarization / "second-pass"
