"""The errors that Earmark raises on purpose. Their messages are written for the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from fastapi.exceptions import RequestValidationError
    from pydantic import ValidationError

_SECRET = re.compile(r"token|secret|password|nats|urls|://")
"""A value is not quoted if it, or its key, holds one of these."""


class EarmarkError(Exception):
    """Something that the user can put right."""


class SettingsError(EarmarkError):
    """A flag, variable or line of config.toml is wrong."""


class AudioError(EarmarkError):
    """Audio cannot be read, or is not what it claims to be."""


class MissingExtraError(EarmarkError, ImportError):
    """A library that an extra would install is missing."""


class ModelError(EarmarkError):
    """A model is missing or unusable."""


RefusalCause = Literal["bad-id", "taken", "full"]


class StreamRefusedError(EarmarkError):
    """A stream cannot open: its id is unusable or taken, or there is no room for it."""

    def __init__(self, message: str, why: RefusalCause) -> None:
        super().__init__(message)
        self.why = why

    @classmethod
    def taken(cls, stream: str) -> Self:
        return cls(f"a stream named {stream!r} is already open", "taken")


class SpeakerError(EarmarkError):
    """A voice cannot be enrolled, renamed or removed."""

    def __init__(self, message: str, why: Literal["bad-name", "missing", "taken", "unfit"] = "bad-name") -> None:
        super().__init__(message)
        self.why = why


class StoreError(EarmarkError):
    """The file of enrolled voices cannot be read or written."""


class ClusterError(EarmarkError):
    """The answer may be on a replica that cannot be asked."""


class CallError(EarmarkError):
    """A call's connection cannot go on. `code` is that of the `status` event which says so."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class DaemonError(EarmarkError):
    """A daemon cannot start, or cannot be reached."""


class DaemonRefusedError(DaemonError):
    """A daemon has answered with this HTTP status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def explain(error: "ValidationError | RequestValidationError") -> str:
    """Each wrong key with its fault, on one line."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "no such key"
        elif fault["type"] not in ("missing", "value_error") and not _SECRET.search(f"{key} {fault['input']}"):
            message += f", not {fault['input']!r}"
        faults.append(f"{key}: {message}" if key else message)
    return "; ".join(faults)


@contextmanager
def naming_file(path: object, kind: type[EarmarkError] = EarmarkError) -> Iterator[None]:
    """Around work on a file: its failure becomes the user's error."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise kind(f"{path}: save it as UTF-8 ({error})") from error
