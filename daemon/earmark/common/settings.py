"""The types that settings are made of. Each package has its own sections in its `settings` module."""

import ipaddress
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_settings import NoDecode

T = TypeVar("T")
_LONGEST_WAIT_SECONDS = 10**9


class Section(BaseModel, frozen=True, extra="forbid"):
    """A table of config.toml."""


def _comma_separated(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _folder(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder; did you mean ~/?") from None


def one_of(labels: tuple[str, ...]) -> AfterValidator:
    def check(words: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [word for word in words if word.lower() not in labels]:
            raise ValueError(f"no such value {unknown[0]!r}; choose from {', '.join(labels)}")
        return tuple(word.lower() for word in words)

    return AfterValidator(check)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


CommaSeparated: TypeAlias = Annotated[T, NoDecode, BeforeValidator(_comma_separated)]
ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
Words = CommaSeparated[tuple[str, ...]]
Port = Annotated[int, Field(ge=0, le=65535)]
Folder = Annotated[Path, AfterValidator(_folder)]
Paths = CommaSeparated[tuple[Folder, ...]]
Seconds = Annotated[float, Field(gt=0, le=_LONGEST_WAIT_SECONDS)]
Labels = Annotated[Words, Field(min_length=1)]
