"""`earmark service`"""

import os
import secrets
import shlex
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from cyclopts import App

from earmark.cli.options import Config
from earmark.common.atomic import staged
from earmark.errors import EarmarkError

app = App(name="service", help="Run the daemon under systemd.")

_SYSTEM_UNITS, _SYSTEM_CONFIG = Path("/etc/systemd/system"), Path("/etc/earmark/config.toml")
_TOKEN_FILE = _SYSTEM_CONFIG.with_name("owner-token.env")


@app.command
def install(
    *, config: Config = None, system: bool = False, account: str = "earmark", folder: Path | None = None
) -> None:
    """Write a hardened unit that runs this installation, and say how to start it.

    Args:
        system: For the whole machine, which needs root. By default, for this user, whose microphone it can hear.
        account: What a system unit runs as.
        folder: Write the unit, and a system unit's token, here and not where systemd looks.
    """
    import platformdirs

    from earmark.service import systemd
    from earmark.settings import Settings, daemons_config

    config = config or (_SYSTEM_CONFIG if system and os.access(_SYSTEM_CONFIG, os.F_OK) else daemons_config())
    settings = Settings.of_file(config) if config else Settings()
    config = config and config.absolute()
    text = systemd.render_unit(settings, config, account if system else None)
    path = (
        folder or (_SYSTEM_UNITS if system else platformdirs.user_config_path("systemd") / "user")
    ) / "earmark.service"
    _write(path, text, header=text[: text.index(".")])
    if token_file := system and not settings.owner_token and (folder or _TOKEN_FILE.parent) / _TOKEN_FILE.name:
        _make_token(token_file)

    print(f"Wrote {path}, with {config or 'the default settings'}. To start it:\n")
    if token_file and folder:
        print(f"  sudo install -D -m 600 {shlex.quote(str(token_file))} {_TOKEN_FILE}")
    for step in _system_steps(account, systemd.own_folders(settings)) if system else _USER_STEPS:
        print(f"  {step}")
    if token_file:
        print(f"\nOther accounts need a token for the history, the voices and spectrograms: `sudo cat {_TOKEN_FILE}`.")
    if variables := sorted(name for name in os.environ if name.startswith("EARMARK_")):
        file = _SYSTEM_CONFIG.parent if system else platformdirs.user_config_path("earmark")
        print(f"\nThe service will not see {', '.join(variables)}. Its variables go in {file / 'environment'}.")
    if system and (private := _private_folder(Path(sys.executable), Path(sys.executable).resolve(), config)):
        print(f"\nThe service needs files in {private}. Unless {account} can enter it, move them, say to /opt or /etc.")


_USER_STEPS = (
    "systemctl --user daemon-reload",
    "systemctl --user enable --now earmark",
    "loginctl enable-linger  # if it should run while you are logged out",
)


def _system_steps(account: str, folders: list[Path]) -> Iterator[str]:
    import pwd

    try:
        pwd.getpwnam(account)
    except KeyError:
        yield f"sudo useradd --system --user-group --home-dir /var/lib/earmark --shell /usr/sbin/nologin {account}"
    for folder in folders:
        if not os.access(folder, os.F_OK):
            yield f"sudo install -d -m 700 -o {account} {shlex.quote(str(folder))}"
    yield "sudo systemctl daemon-reload"
    yield "sudo systemctl enable --now earmark"


def _make_token(path: Path) -> None:
    """Only root may read it, and systemd hands it to the daemon. One that is in use stays."""
    if not os.access(path, os.F_OK):
        _write(path, f"EARMARK_OWNER_TOKEN={secrets.token_hex(24)}\n", header="", mode=0o600)


def _private_folder(*files: Path | None) -> Path | None:
    """The first above the files that strangers cannot enter, or that the unit hides."""
    folders = (folder for file in files if file for folder in reversed(file.parents))
    return next((f for f in folders if not f.stat().st_mode & stat.S_IXOTH or str(f) in ("/tmp", "/var/tmp")), None)


def _write(path: Path, text: str, header: str, mode: int = 0o666) -> None:
    try:
        if path.exists() and not path.read_text("utf-8", "replace").startswith(header):
            raise EarmarkError(f"{path} was not written by this command; move it away first")
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as partial:
            partial.touch(mode)
            partial.write_text(text, "utf-8")
    except OSError as error:
        advice = "; a system unit needs sudo" * isinstance(error, PermissionError)
        raise EarmarkError(f"cannot write {path}: {error.strerror}{advice}") from error
