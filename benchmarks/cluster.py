"""What a call puts on NATS, and what a large cluster's calls cost a replica that does not hear them.

Run it from the repository as `python -m benchmarks.cluster MANIFEST`. It starts its own NATS server and daemon.
"""

import asyncio
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import cyclopts
import nats
import numpy as np
import psutil
from nats.aio.client import Client
from nats.aio.msg import Msg

from earmark.audio.files import read
from earmark.audio.pcm import encode_mulaw
from earmark.cluster.names import Names
from earmark.cluster.relay import MOST_FOLLOWED
from earmark.cluster.stream_records import HEADER, RENEWAL_SECONDS
from earmark.datasets.manifest import read_manifest
from tests.cluster.support import Nats, condition, following
from tests.support.daemon import Daemon, listen, wait_for
from tests.telephony.wire import pieces

_LANGUAGES = ("en", "es", "fr")
_CALL_SECONDS, _RATE = 180, 8000
_OPEN_CALLS = 10_000
_TRIAL_SECONDS = 10

Call = list[dict[str, Any]]


def measure(manifest: Path) -> None:
    with (
        TemporaryDirectory() as folder,
        Nats(Path(folder)) as server,
        Daemon("--languages", ",".join(_LANGUAGES), env={"EARMARK_CLUSTER__NATS": server.url}) as daemon,
    ):
        wait_for(lambda: condition(daemon)["state"] == "ok", "the cluster")
        asyncio.run(_measure(server.url, daemon, list(_recordings(manifest))))


def _recordings(manifest: Path) -> Iterator[bytes]:
    """For each language, the speaker who has most to say, repeated to a call's length."""
    clips = [clip for clip in read_manifest(manifest) if clip.split == "dev" and clip.speaker]
    for language in _LANGUAGES:
        speaker = Counter(clip.speaker for clip in clips if clip.language == language).most_common(1)[0][0]
        samples = np.concatenate([read(clip.path, _RATE) for clip in clips if clip.speaker == speaker])
        yield encode_mulaw(np.resize(samples, _CALL_SECONDS * _RATE))


async def _measure(url: str, daemon: Daemon, recordings: list[bytes]) -> None:
    async with await nats.connect(url) as client:
        calls = await _traffic(client, daemon, recordings)
        others = _Others(client, calls[0])
        print("\n| the replica | CPU, of one core | memory |\n|---|---|---|")
        await _cost("alone", daemon, others, calls_a_second=0, updates=False)
        await others.open(MOST_FOLLOWED)
        with following(daemon):
            await _cost(f"relays {MOST_FOLLOWED} calls' updates", daemon, others, calls_a_second=0, updates=True)
        await others.open(_OPEN_CALLS - MOST_FOLLOWED)
        await _cost(f"mirrors {_OPEN_CALLS} calls", daemon, others, _OPEN_CALLS / _CALL_SECONDS, updates=False)
        shown = sum(not state["end"] for state in daemon.http.get("/v1/streams").json())
        print(f"\nIt shows {shown} open calls.")


async def _traffic(client: Client, daemon: Daemon, recordings: list[bytes]) -> list[Call]:
    sizes = defaultdict(list)

    async def note(message: Msg) -> None:
        kind = "updates" if ".update." in message.subject else "records" if "$KV" in message.subject else "other events"
        sizes[kind].append(
            len(f"PUB {message.subject} {message.reply} {len(message.data)}\r\n\r\n") + len(message.data)
        )

    subscriptions = [
        await client.subscribe(subject, cb=note) for subject in ("earmark.events.>", "$KV.earmark-streams.>")
    ]
    calls = [
        await asyncio.to_thread(listen, daemon, pieces(audio, _RATE), f"rate={_RATE}&encoding=mulaw&stream={uuid4()}")
        for audio in recordings
    ]
    await asyncio.sleep(1)
    for subscription in subscriptions:
        await subscription.drain()
    print(f"| a call of {_CALL_SECONDS} s | messages | bytes each |\n|---|---|---|")
    for kind, found in sizes.items():
        print(f"| {kind} | {len(found) / len(calls):.1f} | {np.mean(found):.0f} |")
    return calls


class _Others:
    """Stands in for the other replicas, by publishing one real call's events under many ids."""

    def __init__(self, client: Client, call: Call) -> None:
        self._client, self._names = client, Names("earmark")
        self._latest = {event["type"]: event for event in call}
        self._open: dict[str, list[bytes]] = {}
        self._seqs = count(1)

    async def open(self, calls: int) -> None:
        for number in range(calls):
            self._open[stream := str(uuid4())] = [HEADER]
            await self._record(stream, "start")
            await self._record(stream, "update", "decision")
            if number % 10 == 0:
                await self.beat()
                await asyncio.sleep(0.01)

    async def replace(self, calls: int) -> None:
        for stream in list(islice(self._open, calls)):
            await self._record(stream, "end")
            del self._open[stream]
        await self.open(calls)

    async def renew(self, streams: list[str]) -> None:
        for stream in streams:
            await self._record(stream)

    async def update(self) -> None:
        for stream in self._open:
            await self._publish(stream, "update")

    async def beat(self) -> None:
        await self._client.publish(self._names.service("beats"), b'{"has_room":true}')
        await self._client.flush()

    def newest(self, calls: int) -> list[str]:
        return list(islice(reversed(self._open), calls))

    async def _publish(self, stream: str, kind: str) -> bytes:
        fresh = {
            "stream": stream,
            "seq": 0 if kind == "start" else next(self._seqs),
            "at": datetime.now(UTC).isoformat(),
        }
        data = json.dumps(self._latest[kind] | fresh, separators=(",", ":")).encode()
        await self._client.publish(self._names.event(kind, stream), data)
        return data

    async def _record(self, stream: str, *kinds: str) -> None:
        self._open[stream] += [await self._publish(stream, kind) for kind in kinds]
        subject = f"$KV.{self._names.bucket('streams')}.{self._names.record(stream)}"
        await self._client.publish(subject, b"\n".join(self._open[stream]))


async def _cost(title: str, daemon: Daemon, others: _Others, calls_a_second: float, updates: bool) -> None:
    process = psutil.Process(daemon.process.pid)
    while process.cpu_percent(0.5) > 20:  # It is still catching up.
        await others.beat()
    began, spent = time.monotonic(), sum(process.cpu_times()[:2])
    for tick in range(1, 10 * _TRIAL_SECONDS + 1):
        await others.replace(round(tick * calls_a_second / 10) - round((tick - 1) * calls_a_second / 10))
        await others.renew(others.newest(round(calls_a_second * _CALL_SECONDS / RENEWAL_SECONDS / 10)))
        if updates:
            await others.update()
        await others.beat()
        await asyncio.sleep(began + tick / 10 - time.monotonic())
    share = (sum(process.cpu_times()[:2]) - spent) / _TRIAL_SECONDS
    print(f"| {title} | {share:.0%} | {process.memory_info().rss >> 20} MiB |", flush=True)


if __name__ == "__main__":
    cyclopts.run(measure)
