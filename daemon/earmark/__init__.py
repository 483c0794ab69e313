"""Live language, gender, age and speaker probabilities. docs/python.md describes this API."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from earmark.api.classifier import Classifier
    from earmark.api.client import subscribe, subscribe_async
    from earmark.api.push.remote import connect, connect_async
    from earmark.settings import Settings

__all__ = ["Classifier", "EarmarkError", "Settings", "connect", "connect_async", "subscribe", "subscribe_async"]

# Nothing may leave the machine unless configured. Both libraries read these when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Classifier": "api.classifier",
    "Settings": "settings",
    "connect": "api.push.remote",
    "connect_async": "api.push.remote",
    "subscribe": "api.client",
    "subscribe_async": "api.client",
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `earmark --help` and subscribers do not load the models' libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")
    return getattr(import_module(f"earmark.{_HOMES[name]}"), name)
