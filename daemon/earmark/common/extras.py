"""Libraries that only an extra installs."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from earmark.errors import MissingExtraError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around their imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(extra, error) from error


def missing_extra(extra: str, error: ModuleNotFoundError) -> MissingExtraError:
    """It names this Python, since under `scripts/earmark` or systemd the shell's `pip` is another one's."""
    advice = f"in Earmark's folder, run `{shlex.quote(sys.executable)} -m pip install '.[{extra}]'`"
    return MissingExtraError(f"this needs the extra `{extra}` ({error}); {advice}")
