"""Samples in, events out. Nothing here knows a socket, a clock or a thread."""

from earmark.engine.engine import Engine, Look
from earmark.engine.stream import Stream, StreamSpec

__all__ = ["Engine", "Look", "Stream", "StreamSpec"]
