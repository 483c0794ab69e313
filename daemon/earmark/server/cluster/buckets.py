"""JetStream's key-value buckets."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StreamConfig
from nats.js.errors import BucketNotFoundError
from nats.js.kv import KeyValue

from earmark.server.cluster.link import TROUBLE


def stream_of(bucket: str) -> str:
    return f"KV_{bucket}"


async def open_bucket(
    jetstream: JetStreamContext, bucket: str, copies: int, *, seconds: float | None = None, history: int = 1
) -> KeyValue:
    """The first replica to come makes it. A value lasts for `seconds` after it is written, or for good."""
    with suppress(BucketNotFoundError):
        return await jetstream.key_value(bucket)
    # What `create_key_value` makes, except that a value can be erased, and is always read from the leader.
    config = StreamConfig(
        name=stream_of(bucket),
        subjects=[f"$KV.{bucket}.>"],
        max_msgs_per_subject=history,
        max_age=seconds,
        num_replicas=copies,
        discard=DiscardPolicy.NEW,
        allow_rollup_hdrs=True,
    )
    await jetstream.add_stream(config)
    return await jetstream.key_value(bucket)


@asynccontextmanager
async def watching(bucket: KeyValue, *, history: bool = False) -> AsyncIterator[AsyncIterator[KeyValue.Entry | None]]:
    """What it holds, then None, then each new value."""
    watcher = await bucket.watchall(include_history=history, inactive_threshold=30)
    try:
        yield watcher
    finally:
        with suppress(*TROUBLE):
            await watcher.stop()  # type: ignore[no-untyped-call]
