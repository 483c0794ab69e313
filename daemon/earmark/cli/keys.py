"""`earmark keys`"""

import os
import re
import sys
from pathlib import Path

from earmark.common.atomic import staged
from earmark.errors import EarmarkError

_SERVER = "server"


def keys(folder: Path, /, *client: str) -> None:
    """Make ZeroMQ CURVE keys, and print the settings that admit every client in the folder.

    Args:
        folder: Where the keys are kept, as ZeroMQ certificates. None is ever overwritten.
        client: A name for each new subscriber. It needs its NAME.key_secret, and server.key.
    """
    for name in client:
        if name.lower() == _SERVER or not re.fullmatch(r"\w[\w.-]*", name):
            raise EarmarkError(f"a client's name is letters, digits, '.', '-' and '_', and not {_SERVER}: {name!r}")
    os.umask(0o077)
    folder.mkdir(parents=True, exist_ok=True)
    for name in (_SERVER, *client):
        _make(folder, name)
    secret = _read(folder / f"{_SERVER}.key_secret", secret=True)
    clients = {path.stem: _read(path) for path in sorted(folder.glob("*.key")) if path.stem != _SERVER}
    if not clients:
        raise EarmarkError(f"{folder} holds no client's key; name one: earmark keys FOLDER NAME")
    listed = "".join(f'    "{key}",  # {name!r}\n' for name, key in clients.items())
    print(f'[zeromq]\nsecret_key = "{secret}"\nclient_keys = [\n{listed}]')


def _make(folder: Path, name: str) -> None:
    from zmq.auth.certs import create_certificates

    public, secret = (folder / f"{name}.{suffix}" for suffix in ("key", "key_secret"))
    if not (public.exists() or secret.exists()):
        with staged(secret) as partial:
            create_certificates(partial.parent, name)
            partial.with_name(public.name).replace(public)
        print(f"Made {public} and {secret}", file=sys.stderr)


def _read(path: Path, *, secret: bool = False) -> str:
    from zmq.auth.certs import load_certificate

    path.stat()  # pyzmq's own error has no cause in it.
    try:
        key = load_certificate(path)[secret]
    except ValueError:
        key = None
    if not key:
        raise EarmarkError(f"{path} is not a ZeroMQ certificate{' with a secret key' * secret}")
    return key.decode(errors="replace")
