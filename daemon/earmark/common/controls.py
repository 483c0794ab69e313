"""What a sender of audio can say between its samples."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field, TypeAdapter, field_validator

from earmark.common.units import KEYS


class Command(BaseModel, frozen=True):
    type: Literal["pause", "resume", "forget", "end"]


class KeyPress(BaseModel, frozen=True, coerce_numbers_to_str=True):
    type: Literal["dtmf"] = "dtmf"
    digit: str = Field(repr=False)

    @field_validator("digit")
    @classmethod
    def _is_a_key(cls, digit: str) -> str:
        if digit.upper() not in [*KEYS]:
            raise ValueError(f"must be one of {''.join(KEYS)}")
        return digit.upper()


Control: TypeAlias = Command | KeyPress
CONTROL: TypeAdapter[Control] = TypeAdapter(Annotated[Control, Field(discriminator="type")])
