"""The daemon under test, in a process of its own."""

import multiprocessing
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from earmark.engine.loaders import SECOND_OPINION, OptionalModels, first_models, prepare
from earmark.errors import DaemonError
from earmark.ingest.sip.settings import SipSettings
from earmark.monitoring.settings import LogSettings
from earmark.publish.settings import ZeroMQSettings
from earmark.service.daemon import serve
from earmark.settings import Settings

_COSTLY_SETTINGS = (
    "languages",
    "results",
    "models",
    "policy",
    "vad_model",
    "voice_model",
    "cache_dir",
    "language",
    "speakers",
    "decision",
    "routes",
    "transcript",
    "workers",
)
"""The others stay behind, so that no made-up call reaches a webhook or a cluster."""
_START_SECONDS = 120


@dataclass(frozen=True)
class DaemonProcess:
    port: int
    sip_port: int | None = None

    def get(self, path: str) -> httpx.Response:
        return httpx.get(f"http://127.0.0.1:{self.port}{path}", timeout=_START_SECONDS, trust_env=False)

    def metrics(self) -> Mapping[str, float]:
        """Summed over their labels. One that this system lacks is 0."""
        totals: defaultdict[str, float] = defaultdict(float)
        for family in text_string_to_metric_families(self.get("/metrics").text):
            for sample in family.samples:
                totals[sample.name] += sample.value
        return totals


@contextmanager
def running(settings: Settings, max_streams: int | None = None, *, has_sip: bool = False) -> Iterator[DaemonProcess]:
    # Any download happens here, where its progress and its errors show.
    prepare(settings, first_models(settings))
    if settings.languages:
        OptionalModels(settings).load_or_warn(SECOND_OPINION)
    with tempfile.TemporaryDirectory() as folder:
        own = Settings(
            **{name: getattr(settings, name) for name in _COSTLY_SETTINGS},
            sources=("none",),
            log=LogSettings(level="warning"),
            max_streams=max_streams,
            data_dir=Path(folder),
            port=_free_port(),
            sip=SipSettings(port=_free_port() if has_sip else None),
            zeromq=ZeroMQSettings(port=0),
        )
        process = multiprocessing.get_context("spawn").Process(target=serve, args=(own,), daemon=True)
        process.start()
        try:
            daemon, deadline = DaemonProcess(own.port, own.sip.port), time.monotonic() + _START_SECONDS
            while not _is_ready(daemon, own.worker_count):
                if not process.is_alive() or time.monotonic() > deadline:
                    raise DaemonError("the daemon did not start; `earmark serve` will say why")
                time.sleep(0.1)
            yield daemon
        finally:
            process.kill()
            process.join()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_ready(daemon: DaemonProcess, workers: int) -> bool:
    with suppress(httpx.TransportError):
        return daemon.get("/readyz").is_success and daemon.metrics()["earmark_workers"] == workers
    return False
