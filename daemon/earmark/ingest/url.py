"""RTSP and HTTP audio, decoded on a thread of its own, and opened again whenever it breaks off."""

import asyncio
import itertools
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import av

from earmark.audio.downmix import Downmix
from earmark.audio.tracks import Notice, Tracks
from earmark.common.backoff import Backoff
from earmark.common.units import HOPS_PER_SECOND, RATE, Floats
from earmark.engine.stream import StreamSpec
from earmark.errors import EarmarkError, SettingsError
from earmark.live.feed import Feed
from earmark.live.runner import Runner
from earmark.monitoring.health import Condition, Health

_SCHEMES = ("http", "https", "rtsp", "rtsps")
_TIMEOUT_SECONDS = 10
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 30
_OPTIONS = {
    "protocol_whitelist": "http,https,tcp,tls,crypto",  # A playlist cannot name a file.
    "rtsp_transport": "tcp",  # UDP would open ports on every address.
    "allowed_media_types": "audio",
    "analyzeduration": "200000",
    "tls_verify": "1",
}


class _Piece(NamedTuple):
    samples: Floats
    rate: int
    is_recording: bool
    notices: tuple[Notice, ...]


def is_url(source: str) -> bool:
    return "://" in source


def url_name(url: str) -> str:
    """Its host and last part. The rest may hold a password."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in _SCHEMES or not parts.hostname:
        raise SettingsError(f"a source URL needs a host, after one of {', '.join(f'{s}://' for s in _SCHEMES)}")
    return "-".join(filter(None, (parts.hostname, parts.path.rstrip("/").rpartition("/")[2])))


async def follow(runner: Runner, health: Health, stream: str, url: str) -> None:
    """Live audio is one stream through all its breaks. A recording plays once, in real time."""
    health.set(stream, Condition(state="starting", message=f"connecting to {stream}"))
    feed: Feed | None = None
    backoff, played = Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS), 0
    loop = asyncio.get_running_loop()
    try:
        while True:
            reader = _Reader(url, skip=played)
            try:
                piece = await reader.next()
                if feed:
                    feed.report("source-restored", f"{stream} is sending audio again")
                feed = feed or runner.open(StreamSpec(stream, RATE, "url"))
                health.set(stream, Condition(state="ok", message=f"listening to {stream}"))
                due = loop.time()
                while piece:
                    for notice in piece.notices:
                        feed.report(*notice, once=True)
                    await feed.write(piece.samples, piece.rate)
                    if piece.is_recording:
                        played += 1
                        due += len(piece.samples) / piece.rate
                        await asyncio.sleep(due - loop.time())
                    piece = await reader.next()
                    backoff.reset()
                return
            except EarmarkError as error:
                message = f"{stream}: {error}; trying again"
                if feed and health.parts[stream].state == "ok":
                    feed.report("source-lost", message)
                health.set(stream, Condition(state="failed", message=message))
            finally:
                reader.close()
            await asyncio.sleep(backoff.next_wait())
    finally:
        if feed:
            feed.close()


class _Reader:
    """One connection. An executor's thread would keep the daemon from stopping until a read had timed out."""

    def __init__(self, url: str, skip: int) -> None:
        """`skip` is how many pieces of a recording earlier connections gave."""
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[_Piece | Exception | None] = asyncio.Queue()
        self._room = threading.Semaphore(HOPS_PER_SECOND)
        self._is_closed = False
        threading.Thread(target=self._read, args=(url, skip), name="url", daemon=True).start()

    async def next(self) -> _Piece | None:
        """None at the end of a recording."""
        item = await self._queue.get()
        self._room.release()
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        self._is_closed = True
        self._room.release()

    def _read(self, url: str, skip: int) -> None:
        last: Exception | None = None
        try:
            for piece in itertools.islice(_decode(url), skip, None):
                if not self._put(piece):
                    return
        except av.FFmpegError as error:
            last = EarmarkError(error.strerror)  # The whole message holds the URL.
        except (EarmarkError, ValueError) as error:
            last = EarmarkError(str(error))
        except Exception as error:  # Or the loop would wait for this thread for ever.
            last = error
        self._put(last)

    def _put(self, item: _Piece | Exception | None) -> bool:
        self._room.acquire()
        if not self._is_closed:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._queue.put_nowait, item)
        return not self._is_closed


def _decode(url: str) -> Iterator[_Piece]:
    certificates = ssl.get_default_verify_paths().cafile
    options = _OPTIONS | ({"ca_file": certificates} if certificates else {})
    with av.open(url, "r", options=options, timeout=_TIMEOUT_SECONDS) as container:
        is_recording = bool(container.duration) and ((container.size or 0) > 0 or url.lower().startswith("rtsp"))
        tracks, downmix = Tracks(container, is_live=not is_recording), Downmix()
        for frames in tracks.pieces(is_mixed=True, per_second=HOPS_PER_SECOND):
            yield _Piece(downmix(frames), tracks.rate, is_recording, tuple(tracks.notices))
    if not is_recording:
        raise EarmarkError("the sender closed the connection")
