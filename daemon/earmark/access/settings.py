"""Where the daemon listens, and the `[tokens]` and `[tls]` tables."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, SecretStr

from earmark.common.settings import CommaSeparated, Folder, Port, Section, Words

_HOST = r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?"
_SHORTEST_TOKEN = 16


def _host_names(hosts: tuple[str, ...]) -> tuple[str, ...]:
    for host in hosts:
        if not re.fullmatch(_HOST, host):
            raise ValueError(f"must be host names such as earmark.example.com, not {host!r}")
    return hosts


def _origins(origins: tuple[str, ...]) -> tuple[str, ...]:
    for origin in origins:
        if not re.fullmatch(rf"[\w+.-]+://{_HOST}/?", origin):
            raise ValueError(f"must be origins such as https://desk.example.com, not {origin!r}")
    return origins


def _tokens(tokens: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    if not all(re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token.get_secret_value()) for token in tokens):
        raise ValueError(
            f"a token has at least {_SHORTEST_TOKEN} ASCII characters and no space: `openssl rand -hex 24`"
        )
    return tokens


def _token(token: SecretStr) -> SecretStr:
    return _tokens((token,))[0]


Tokens = Annotated[CommaSeparated[tuple[SecretStr, ...]], AfterValidator(_tokens)]
Right: TypeAlias = Literal["events", "audio", "voices", "history"]
"""What a token opens."""


class TokenSettings(Section, frozen=True):
    events: Tokens = ()
    audio: Tokens = ()
    voices: Tokens = ()
    history: Tokens = ()


class TlsSettings(Section, frozen=True):
    certificate: Folder | None = None
    key: Folder | None = None


class AccessSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8765
    token: SecretStr | None = None
    owner_token: Annotated[SecretStr, AfterValidator(_token)] | None = None
    public_hosts: Annotated[Words, AfterValidator(_host_names)] = ()
    allowed_origins: Annotated[Words, AfterValidator(_origins)] = ()
    tokens: TokenSettings = TokenSettings()
    tls: TlsSettings = TlsSettings()

    @property
    def has_tokens(self) -> bool:
        """Whether every client needs one. `owner_token` closes nothing."""
        return bool(self.token or any(tokens for _, tokens in self.tokens))

    @property
    def scheme(self) -> str:
        return "https" if self.tls.certificate else "http"

    @property
    def local_url(self) -> str:
        """Where a program on this machine reaches the daemon."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def tokens_for(self, right: Right) -> list[str]:
        tokens = self.token, *getattr(self.tokens, right), self.owner_token
        return [token.get_secret_value() for token in tokens if token]

    def token_for(self, right: Right) -> str | None:
        """What a command on this machine presents to the daemon."""
        return next(iter(self.tokens_for(right)), None)
