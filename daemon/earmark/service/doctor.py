"""Tries each part of the daemon's start by itself, so that one fault does not hide the next."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn

import numpy as np

from earmark.access.tls import Certificate
from earmark.api.classifier import Classifier
from earmark.audio.files import read
from earmark.audio.level import is_audible
from earmark.common.assets import DEMO_RECORDING
from earmark.common.settings import is_loopback
from earmark.common.text import listed
from earmark.common.units import HOPS_PER_SECOND, RATE
from earmark.custom.model import CustomModels
from earmark.engine.loaders import (
    LOADERS,
    SECOND_PASS,
    TRANSCRIPTS,
    first_models,
    load_second_opinion,
    load_second_pass,
    may_have_second_opinion,
    prepare,
    second_pass_needs_download,
)
from earmark.engine.models import Models
from earmark.errors import DaemonError, EarmarkError, SettingsError
from earmark.events import OTHER, End
from earmark.history.callers import CALLERS_FILE
from earmark.history.store import HistoryStore
from earmark.ingest.microphone.capture import Microphone
from earmark.ingest.microphone.devices import find_input
from earmark.ingest.sources import check_sources, is_microphone
from earmark.ingest.url import is_url, url_name
from earmark.language.settings import NO_MODEL
from earmark.publish import webhooks, zeromq
from earmark.publish.hub import Hub
from earmark.routing.checks import check_model_labels, dead_routes_by_line
from earmark.service.data_folder import claimed, history_of, is_running
from earmark.service.startup import audiosocket_listener, check_cluster, check_exposure, http_listener, sip_listeners
from earmark.settings import Settings, daemons_config
from earmark.speakers.registry import SpeakerRegistry
from earmark.speakers.store import STORE_FILE, Store
from earmark.vad.prompts import Prompts

_ENGLISH_SECONDS = 3
"""The demo begins with at least this much English."""


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "warning", "failed"]
    message: str


class _Warning(Exception):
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
    if may_have_second_opinion(settings):
        yield _finding("opinion", partial(_second_opinion, settings))
    if LOADERS[SECOND_PASS].is_of_use(settings):
        yield _finding("recordings", partial(_second_pass, settings))
    yield _finding("voices", partial(_voices, settings))
    yield _finding("history", partial(_history, settings))
    if settings.callers.remember_days or (settings.data_folder / CALLERS_FILE).exists():
        yield _finding("callers", partial(_callers, settings))
    if settings.routes:
        yield _finding("routes", partial(_routes, settings))
    for name, own in settings.by_line.items():
        if own.attendant.recordings:
            yield _finding("attendant", partial(_attendant, own, name))
    for name in settings.lines:
        yield _finding("line", partial(_line, settings, name))
    for source in settings.sources:
        if is_microphone(source):
            yield _finding("microphone", partial(_microphone, source.partition(":")[2] or None))
        elif source != "none":
            yield _finding("source", partial(_source, source))


def _finding(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except _Warning as warning:
        return Finding(subject, "warning", str(warning))
    except (EarmarkError, OSError) as error:
        return Finding(subject, "failed", str(error))


def _settings(settings: Settings, config: Path | None) -> str:
    webhooks.signing_key(settings.webhook)
    check_cluster(settings.cluster)
    if config and os.name == "posix" and config.stat().st_mode & stat.S_IROTH and Settings.of_file(config).has_secrets:
        raise _Warning(f"{config} holds a secret, and anyone on this machine can read it; `chmod o-r` it")
    return str(config or "the defaults, since there is no config.toml")


def _access(settings: Settings) -> str:
    check_exposure(settings)
    certificate = Certificate.of(settings.tls)
    if not certificate and not is_loopback(settings.host):
        raise _Warning(
            "tokens and audio cross the network unencrypted; set tls.certificate, or keep to a trusted network"
        )
    return f"{settings.host}, with{'out' * (not settings.has_tokens)} tokens, with{'out' * (not certificate)} TLS"


def _ports(settings: Settings) -> Iterator[Finding]:
    def bind(port: Callable[[], AbstractContextManager[object]]) -> str:
        try:
            with port():
                return "its port is free"
        except DaemonError:
            if not is_running(settings):
                raise
            raise _Warning(f"its port is taken, and an Earmark is already running at {settings.local_url}") from None

    yield _finding("HTTP", partial(bind, partial(http_listener, settings)))
    if settings.zeromq.enabled:
        yield _finding("ZeroMQ", partial(bind, partial(zeromq.publishing, Hub(), settings.zeromq, settings)))
    if settings.calls.audiosocket_port is not None:
        yield _finding("AudioSocket", partial(bind, partial(audiosocket_listener, settings)))
    if settings.sip.is_on:
        yield _finding("SIP", partial(bind, partial(sip_listeners, settings)))


def _models(settings: Settings) -> str:
    Models.load(settings)
    return "all that run on the fast path load"


def _refuse_to_prepare(model: str, step: str) -> NoReturn:
    raise _Warning(f"{model} is not in the cache, or is damaged there; `earmark fetch` prepares it")


def _language(settings: Settings) -> str:
    for name in first_models(settings):
        model = settings.transcript.model if name == TRANSCRIPTS else settings.language.model
        prepare(settings, [name], partial(_refuse_to_prepare, model))
    if settings.language.model == "light":
        return "the light model loads"
    speech = read(DEMO_RECORDING)[: _ENGLISH_SECONDS * RATE]
    alone = settings.model_copy(update={"language": settings.language.model_copy(update={"second_opinion": NO_MODEL})})
    *_, end = Classifier(alone).stream_events([speech], rate=RATE, languages=())
    if not isinstance(end, End) or not (heard := end.results["language"]) or heard.top != "en":
        raise _Warning(f"{settings.language.model} runs, but does not recognise the demo's English")
    return f"{settings.language.model} recognises the demo's English"


def _second_opinion(settings: Settings) -> str:
    model = settings.language.second_opinion
    try:
        load_second_opinion(settings, partial(_refuse_to_prepare, model))
    except _Warning:
        if settings.has_second_opinion(has_candidates=bool(settings.all_candidates), has_own_model=False):
            raise
        return f"{model} will be downloaded if a call has candidates; `earmark fetch` does that now"
    return f"{model} loads, to give the second opinion"


def _second_pass(settings: Settings) -> str:
    model = settings.speakers.second_pass
    if second_pass_needs_download(settings):
        cause = f"there is no second pass, because {model} has not been downloaded"
        raise _Warning(f"{cause}, so {LOADERS[SECOND_PASS].loss}; `earmark fetch` downloads it")
    load_second_pass(settings, partial(_refuse_to_prepare, model))
    return f"{model} loads, for the second pass over a recording's voices"


def _voices(settings: Settings) -> str:
    store = Store(settings.data_folder / STORE_FILE)
    with store.reading() as contents:
        count = len(contents.voiceprints())
    if count:
        SpeakerRegistry(settings.speakers, settings.data_folder).refresh()
    nearest = next(path for path in (store.path, *store.path.absolute().parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise _Warning(f"nobody can be enrolled, because {nearest} cannot be written; see data_dir")
    return f"{count} enrolled in {store.path}"


def _history(settings: Settings) -> str:
    store = HistoryStore(settings.data_folder)
    count = store.check()
    if count and not is_running(settings):
        with claimed(settings.data_folder):
            pass
    return f"no damage was found in {store.folder}" if count else "no call is kept yet"


def _callers(settings: Settings) -> str:
    store = history_of(settings).callers
    count = store.check()
    if count and not settings.callers.remember_days:
        raise _Warning(f"{count} numbers are still in {store.path}; set callers.remember_days to 0 to erase them")
    return f"{count} numbers are remembered in {store.path}"


def _attendant(settings: Settings, line: str | None) -> str:
    own, whose = settings.attendant, f"on {line}, " if line else ""
    prompts = Prompts.load((), own.recordings)
    assert prompts
    rules = {key: route.name for route in settings.routes for key in route.digits or ()}
    candidates = (*settings.languages, OTHER) if settings.languages else own.menu
    faults = [f"{path} is silent" for path in own.recordings if not is_audible(prompts.recording(path, RATE))]
    faults += [f"the key {e.key} hides the rule {rules[e.key]!r}" for e in own.menu.values() if e.key in rules]
    faults += [f"{code} is no candidate, so it is not offered" for code in own.menu if code not in candidates]
    faults += [f"the menu has no key for {code}" for code in settings.languages if own.menu and code not in own.menu]
    faults += ["there is no greeting, so callers first hear silence"] * (not own.greeting)
    if faults:
        raise _Warning(whose + "; ".join(faults))
    return f"{whose}its {len(own.recordings)} recordings can be played"


def _line(settings: Settings, name: str) -> str:
    own, numbers = settings.on_line(name), settings.lines[name].numbers
    try:
        Prompts.load(own.decision.prompts, own.attendant.recordings)
        _routes(settings, name)
    except SettingsError as error:
        raise SettingsError(f"{name}: {error}") from None
    named = {code for route in own.routes for code in route.language or own.languages}
    if own.routes and (unrouted := [code for code in own.languages if code not in named]):
        raise _Warning(f"{name}: no rule takes {listed(unrouted)}, so those callers go to {own.decision.default_route}")
    reached = f"the numbers {listed(numbers)}" if numbers else f"only the parameter line={name}"
    return f"{name}: {reached}, with {listed(own.languages) or 'any language'}"


def _routes(settings: Settings, line: str | None = None) -> str:
    with Store(settings.data_folder / STORE_FILE).reading() as contents:
        names = [voiceprint.name for voiceprint in contents.voiceprints()]
    check_model_labels(settings.on_line(line), labels := CustomModels.load(settings.models).labels)
    dead = dead_routes_by_line(settings.by_line, labels | {"speaker": names})
    if faults := "; ".join(message for name, message in dead if name == line):
        raise _Warning(faults)
    return "nothing was found that keeps one from being taken"


def _microphone(name: str | None) -> str:
    with closing(Microphone(find_input(name))) as microphone:
        peak = max(float(np.abs(microphone.read().samples).max(initial=0)) for _ in range(HOPS_PER_SECOND))
    if not peak:
        raise _Warning(f"{microphone.device.name!r} sends pure silence; it may be muted, or need permission")
    return f"{microphone.device.name!r} at {microphone.device.rate} Hz, peaking at {20 * np.log10(peak):.0f} dB"


def _source(source: str) -> str:
    check_sources([source])
    return f"{url_name(source)} is a valid URL; it was not opened" if is_url(source) else f"{source} can be played"
