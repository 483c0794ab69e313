"""The certificate with which HTTP and WebSocket are encrypted."""

import ssl
from pathlib import Path
from typing import NoReturn, Self

from earmark.access.settings import TlsSettings
from earmark.errors import SettingsError


class Certificate:
    def __init__(self, chain: Path, key: Path | None) -> None:
        self._chain, self._key = chain, key or chain
        self.context = self._latest = self._load()
        self.context.sni_callback = self._use_latest

    @classmethod
    def of(cls, settings: TlsSettings) -> Self | None:
        if settings.key and not settings.certificate:
            raise SettingsError("tls.key needs tls.certificate")
        return cls(settings.certificate, settings.key) if settings.certificate else None

    def renew(self) -> None:
        """Read the files again, for the connections to come."""
        self._latest = self._load()  # An old context would keep its certificate beside one of another key type.

    def _use_latest(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._latest

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Python's threaded clients can lose their first request if a session ticket arrives while they send it.
        context.num_tickets = 0
        try:
            context.load_cert_chain(self._chain, self._key, password=self._refuse_passphrase)
        except ssl.SSLError as error:
            fault = "do not belong together" if "MISMATCH" in str(error) else "must be a certificate and its key in PEM"
            raise SettingsError(f"tls: {self._chain} and {self._key} {fault}") from error
        except OSError as error:
            raise SettingsError(f"tls: cannot read {self._chain} or {self._key}: {error.strerror}") from error
        return context

    def _refuse_passphrase(self) -> NoReturn:
        """OpenSSL would ask on the terminal, and wait."""
        raise SettingsError(f"tls: {self._key} has a passphrase; remove it with `openssl pkey`")
