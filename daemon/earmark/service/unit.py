"""The systemd unit that runs this installation of Earmark."""

import re
import sys
from pathlib import Path

import jinja2

from earmark.errors import EarmarkError
from earmark.settings import Settings

TEMPLATE = Path(__file__).with_name("earmark.service")
_FIRST_UNPRIVILEGED_PORT = 1024


def render(settings: Settings, config: Path | None, account: str | None) -> str:
    """A system unit that runs as `account`, or with None a user's unit."""
    if account is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", account):
        raise EarmarkError(f"{account!r} is not the name of an account")
    if re.search(r"""["'\\]""", sys.executable):
        raise EarmarkError(f"systemd runs no program with a quote or a backslash in its path: {sys.executable}")
    templates = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    templates.filters |= {"path": _path, "word": _word}
    ports = (settings.port, settings.zeromq.port, settings.calls.audiosocket_port)
    return templates.from_string(TEMPLATE.read_text("utf-8")).render(
        account=account,
        flag="" if account else " --user",
        python=sys.executable,
        config=config,
        home=f"{config.parent if config else ''}/",  # The slash keeps a last space or backslash from being lost.
        writable=own_folders(settings),
        capability="CAP_NET_BIND_SERVICE" * any(port and port < _FIRST_UNPRIVILEGED_PORT for port in ports),
        has_microphone=any(source.partition(":")[0] == "mic" for source in settings.sources),
        has_accelerator=settings.language.provider != "CPUExecutionProvider",
    )


def own_folders(settings: Settings) -> list[Path]:
    """Those that the settings choose for the daemon to write in."""
    return [folder for folder in (settings.data_dir, settings.cache_dir) if folder]


def _path(path: object) -> str:
    if not (text := str(path)).isprintable():
        raise EarmarkError(f"a unit cannot name {text!r}, which holds a control character or is not UTF-8")
    return text.replace("%", "%%")


def _word(path: object) -> str:
    return '"{}"'.format(_path(path).replace("\\", "\\\\").replace('"', '\\"'))
