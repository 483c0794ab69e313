"""A running daemon's history, asked as its file would be."""

from typing import Any

import httpx

from earmark.api.client import local_trust
from earmark.errors import DaemonError
from earmark.history.calls import Call, CallDetails, Label, Page, Search, key_of, number_of
from earmark.settings import Settings

_TIMEOUT_SECONDS = 60


class HistoryClient:
    def __init__(self, settings: Settings, url: str | None) -> None:
        """By default, of the daemon that the settings describe."""
        address = (url or settings.local_url).rstrip("/")
        self._url = address if "://" in address else f"http://{address}"
        token = settings.token_for("history") or settings.token_for("events")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        trust = (None if url else local_trust(settings)) or True
        self._http = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False, verify=trust)

    def page(self, search: Search) -> Page:
        query = search.model_dump(mode="json", exclude_none=True)
        return Page.model_validate_json(self._request("GET", "", params=query) or b"")

    def details(self, key: str) -> CallDetails | None:
        return CallDetails.model_validate_json(body) if (body := self._request("GET", _path(key))) else None

    def audio(self, key: str) -> bytes | None:
        return self._request("GET", f"{_path(key)}/audio")

    def label(self, label: Label) -> Call | None:
        body = self._request("PUT", f"{_path(label.key)}/label", json={"language": label.language})
        return Call.model_validate_json(body) if body else None

    def delete(self, key: str) -> bool:
        return self._request("DELETE", _path(key)) is not None

    def _request(self, method: str, path: str, **content: Any) -> bytes | None:
        """None if there is no such call."""
        try:
            response = self._http.request(method, f"{self._url}/v1/calls{path}", **content)
            if response.is_success:
                return response.content
            if path and response.status_code == httpx.codes.NOT_FOUND:
                return None
            raise DaemonError(f"{self._url} refused: {response.json()['detail']}")
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError) as error:
            raise DaemonError(f"cannot reach a daemon at {self._url}: {error}") from error


def _path(key: str) -> str:
    return f"/{key_of(number_of(key))}"
