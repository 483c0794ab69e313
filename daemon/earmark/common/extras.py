"""Libraries that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from earmark.errors import MissingExtraError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around their imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"in Earmark's folder, run `pip install '.[{extra}]'`"
        raise MissingExtraError(f"this needs the extra `{extra}` ({error}); {advice}") from error
