"""The `[lines]` tables."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, field_validator

from earmark.common.settings import Section, Words
from earmark.language.codes import NAMES
from earmark.language.priors import parse_priors
from earmark.language.settings import Languages
from earmark.routing.attendant_settings import AttendantSettings
from earmark.routing.settings import DecisionSettings, RouteName, Routes, WantedResults
from earmark.words.settings import TranscriptSettings


def _as_texts(value: object) -> object:
    """An extension may be written without quotes."""
    items = [value] if isinstance(value, int) else value
    return [str(item) if isinstance(item, int) else item for item in items] if isinstance(items, list) else items


class Line(Section, frozen=True):
    """One telephone number's settings. Only the keys that it gives count."""

    numbers: Annotated[Words, BeforeValidator(_as_texts)] = ()
    languages: Languages = ()
    priors: Annotated[dict[str, float], BeforeValidator(lambda value: parse_priors(value, [*NAMES]))] = {}
    results: WantedResults | None = None
    routes: Routes = ()
    decision: DecisionSettings = DecisionSettings()
    attendant: AttendantSettings = AttendantSettings()
    transcript: TranscriptSettings = TranscriptSettings()

    @field_validator("transcript")
    @classmethod
    def _shares_the_model(cls, transcript: TranscriptSettings) -> TranscriptSettings:
        if transcript.names_model:
            raise ValueError("all lines share one model; set it in the top level's [transcript]")
        return transcript


def _distinct(lines: dict[str, Line]) -> dict[str, Line]:
    if len({name.casefold() for name in lines}) < len(lines):
        raise ValueError("two names differ only in their letter case")
    return lines


Lines = Annotated[dict[RouteName, Line], AfterValidator(_distinct)]
