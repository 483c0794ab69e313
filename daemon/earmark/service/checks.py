"""Tries each part of the daemon's start by itself, so that one fault does not hide the next."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn

import httpx
import numpy as np

from earmark.audio.capture import Microphone
from earmark.audio.devices import find_input
from earmark.audio.files import read
from earmark.classifier import Classifier
from earmark.client import local_trust
from earmark.custom.model import UsersModels
from earmark.engine import Engine
from earmark.errors import DaemonError, EarmarkError
from earmark.events import End
from earmark.language.cache import load_whisper
from earmark.route_checks import dead_routes
from earmark.server import cluster, webhooks, zeromq
from earmark.server.guard import check_exposure
from earmark.server.hub import Hub
from earmark.server.ports import audiosocket_listener, http_listener
from earmark.server.tls import Certificate
from earmark.settings import Settings, daemons_config, is_loopback
from earmark.sources import check_sources, is_microphone
from earmark.sources.demo import RECORDING
from earmark.sources.url import is_url, url_name
from earmark.speakers.roster import Roster, store_of
from earmark.units import HOPS_PER_SECOND, RATE
from earmark.vad.prompts import Prompts
from earmark.voice.model import VoiceModel

_ENGLISH_SECONDS = 3
"""The demo begins with at least this much English."""


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "warning", "failed"]
    message: str


class _Doubt(Exception):
    """The daemon would run, but perhaps not as its user wishes."""


def examine(config: Path | None) -> Iterator[Finding]:
    try:
        config = config or daemons_config()
        settings = Settings.load(config)
    except EarmarkError as error:
        yield Finding("settings", "failed", str(error))
        return
    yield _finding("settings", partial(_settings, settings, config))
    yield _finding("access", partial(_access, settings))
    yield from _ports(settings)
    yield _finding("models", partial(_models, settings))
    yield _finding("language", partial(_language, settings))
    yield _finding("voices", partial(_voices, settings))
    if settings.routes:
        yield _finding("routes", partial(_routes, settings))
    for source in settings.sources:
        if is_microphone(source):
            yield _finding("microphone", partial(_microphone, source.partition(":")[2] or None))
        elif source != "none":
            yield _finding("source", partial(_source, source))


def _finding(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except _Doubt as doubt:
        return Finding(subject, "warning", str(doubt))
    except (EarmarkError, OSError) as error:
        return Finding(subject, "failed", str(error))


def _settings(settings: Settings, config: Path | None) -> str:
    webhooks.signing_key(settings.webhook)
    cluster.check(settings.cluster)
    if config and os.name == "posix" and config.stat().st_mode & stat.S_IROTH and Settings.of_file(config).has_secrets:
        raise _Doubt(f"{config} holds a secret, and anyone on this machine can read it; `chmod o-r` it")
    return str(config or "the defaults, since there is no config.toml")


def _access(settings: Settings) -> str:
    check_exposure(settings)
    certificate = Certificate.of(settings.tls)
    if not certificate and not is_loopback(settings.host):
        raise _Doubt(
            "tokens and audio cross the network unencrypted; set tls.certificate, or keep to a trusted network"
        )
    return f"{settings.host}, with{'out' * (not settings.has_tokens)} tokens, with{'out' * (not certificate)} TLS"


def _ports(settings: Settings) -> Iterator[Finding]:
    def bind(port: Callable[[], AbstractContextManager[object]]) -> str:
        try:
            with port():
                return "its port is free"
        except DaemonError:
            if not _is_running(settings):
                raise
            raise _Doubt(f"its port is taken, and an Earmark is already running at {settings.local_url}") from None

    yield _finding("HTTP", partial(bind, partial(http_listener, settings)))
    if settings.zeromq.enabled:
        yield _finding("ZeroMQ", partial(bind, partial(zeromq.publishing, Hub(), settings)))
    if settings.calls.audiosocket_port is not None:
        yield _finding("AudioSocket", partial(bind, partial(audiosocket_listener, settings)))


def _is_running(settings: Settings) -> bool:
    with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError, DaemonError):
        trust = local_trust(settings) or True
        return httpx.get(f"{settings.local_url}/healthz", verify=trust, trust_env=False).json() == {"alive": True}
    return False


def _models(settings: Settings) -> str:
    models, prompts = UsersModels.load(settings).panel, Prompts.load(settings.decision.prompts)
    Engine(VoiceModel(settings.voice_model), settings, models=models, prompts=prompts)
    return "all that run on the fast path load"


def _language(settings: Settings) -> str:
    def refuse_to_prepare(step: str) -> NoReturn:
        raise _Doubt(f"{settings.language.model} is not in the cache, or is damaged there; `earmark fetch` prepares it")

    load_whisper(settings, refuse_to_prepare)
    if settings.language.model == "light":
        return "the light model loads"
    speech = read(RECORDING)[: _ENGLISH_SECONDS * RATE]
    *_, end = Classifier(settings).stream_events([speech], rate=RATE, languages=())
    if not isinstance(end, End) or not (heard := end.results["language"]) or heard.top != "en":
        raise _Doubt(f"{settings.language.model} runs, but does not recognise the demo's English")
    return f"{settings.language.model} recognises the demo's English"


def _voices(settings: Settings) -> str:
    store = store_of(settings)
    with store.reading() as contents:
        count = len(contents.voiceprints())
    if count:
        Roster(settings).refresh()
    nearest = next(path for path in (store.path, *store.path.absolute().parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise _Doubt(f"nobody can be enrolled, because {nearest} cannot be written; see data_dir")
    return f"{count} enrolled in {store.path}"


def _routes(settings: Settings) -> str:
    with store_of(settings).reading() as contents:
        names = [voiceprint.name for voiceprint in contents.voiceprints()]
    if faults := "; ".join(dead_routes(settings, UsersModels.load(settings).labels | {"speaker": names})):
        raise _Doubt(faults)
    return "nothing was found that keeps one from being taken"


def _microphone(name: str | None) -> str:
    with closing(Microphone(find_input(name))) as microphone:
        peak = max(float(np.abs(microphone.read().samples).max(initial=0)) for _ in range(HOPS_PER_SECOND))
    if not peak:
        raise _Doubt(f"{microphone.device.name!r} sends pure silence; it may be muted, or need permission")
    return f"{microphone.device.name!r} at {microphone.device.rate} Hz, peaking at {20 * np.log10(peak):.0f} dB"


def _source(source: str) -> str:
    check_sources([source])
    return f"{url_name(source)} is a valid URL; it was not opened" if is_url(source) else f"{source} can be played"
