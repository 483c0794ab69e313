"""Samples in, events out. Nothing here knows a socket, a clock or a thread."""

from earmark.engine.engine import RECORDING_BATCH_HOPS, Batch, Engine, Look
from earmark.engine.stream import Stream, StreamSpec

__all__ = ["RECORDING_BATCH_HOPS", "Batch", "Engine", "Look", "Stream", "StreamSpec"]
