"""The `[log]` table."""

from typing import Annotated, Literal

from earmark.common.settings import ANY_CASE, Section


class LogSettings(Section, frozen=True):
    format: Annotated[Literal["auto", "json", "text"], ANY_CASE] = "auto"
    level: Annotated[Literal["info", "warning", "error"], ANY_CASE] = "info"
