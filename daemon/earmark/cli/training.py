"""`earmark train`, `explore` and `export`"""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
