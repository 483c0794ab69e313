"""Enrolment. A name goes in the path or, if a URL would mangle it there, in the query."""

import asyncio
import dataclasses
from collections.abc import Callable, Generator
from functools import partial
from pathlib import PurePath

import numpy as np
from fastapi import APIRouter, HTTPException, Request
from pydantic import TypeAdapter, ValidationError

from earmark.audio.files import Recording
from earmark.common.units import Floats
from earmark.custom.model import CustomModels
from earmark.engine.engine import Engine
from earmark.engine.offline import voice_evidence
from earmark.history.names import renamed
from earmark.http.parameters import Form
from earmark.http.services import Injected, Services
from earmark.http.uploads import AdmittedForVoices, receive
from earmark.live.driver import Driver
from earmark.speakers.enrolment import Speaker, enrol, listing
from earmark.speakers.store import checked_name

router = APIRouter()

_ALL, _ONE = "/v1/speakers", "/v1/speakers/{name:path}"
_AUDIO_BODY: dict[str, object] = {"requestBody": {"content": {"application/octet-stream": {}}}}


@router.get(_ALL)
async def speakers(services: Injected) -> list[Speaker]:
    """The enrolled voices, by name."""
    async with services.cluster.using_voices():
        return await asyncio.to_thread(listing, services.registry.store)


@router.get(_ONE)
async def speaker(name: str, services: Injected) -> Speaker:
    async with services.cluster.using_voices():
        return await _listed(services, name)


@router.post(_ALL, status_code=201, openapi_extra=_AUDIO_BODY)
@router.post(_ONE, status_code=201, openapi_extra=_AUDIO_BODY)
async def add(
    name: str,
    request: Request,
    services: Injected,
    uploads: AdmittedForVoices,
    replace: bool = False,
    file: str = "upload",
) -> Speaker:
    """Enrol the voice in the body's audio or video file. `file` names it, which a headerless format needs."""
    name, models = checked_name(name), services.runner.models
    upload = await receive(request)
    for_voices = dataclasses.replace(models, custom=CustomModels(), prompts={}, language=None)
    engine = Engine(for_voices, services.runner.settings)

    def embed() -> Generator[Floats, None, None]:
        with upload, Recording(upload, PurePath(file).name) as recording:
            yield voice_evidence([recording], engine)

    async for (evidence,) in uploads.run(embed(), request):
        return await _changed(services, name, partial(enrol, services.registry, name, evidence, replace=replace))
    raise HTTPException(408, "the request was withdrawn")


@router.post("/v1/streams/{stream}/speakers", status_code=201)
async def name_voice(stream: str, form: Form, services: Injected) -> Speaker:
    """Enrol a voice of an open stream. Takes `voice`, such as `unknown-1`, `name` and `replace`."""
    name, voice = checked_name(_text(form, "name")), _text(form, "voice")
    replace = _flag(form, "replace")
    if not (live := services.runner.feed(stream)):
        raise HTTPException(404, f"no open stream is named {stream!r}; a stream's voices are forgotten at its end")
    if not (evidence := await live.driver.ask(Driver.voice_evidence, stream, voice)):
        raise HTTPException(404, f"no voice on {stream!r} is called {voice!r}")
    registry, shown = services.registry, services.hub.overview.latest(stream)
    named = await _changed(services, name, lambda: enrol(registry, name, np.sum(evidence, axis=0), replace=replace))
    if shown:
        shown.name_voice(partial(renamed, successors={voice: named.name}))
    await services.cluster.tell_of_naming(stream, voice, named.name)
    return named


@router.patch(_ALL)
@router.patch(_ONE)
async def rename(name: str, form: Form, services: Injected) -> Speaker:
    """Takes `new_name`."""
    new_name = _text(form, "new_name")

    def work() -> None:
        with services.registry.store.writing() as contents:
            contents.rename(name, new_name)

    return await _changed(services, new_name, work)


@router.delete(_ALL, status_code=204)
@router.delete(_ONE, status_code=204)
async def remove(name: str, services: Injected) -> None:
    def work() -> None:
        with services.registry.store.writing() as contents:
            contents.remove(name)

    await _change(services, work)


async def _changed(services: Services, name: str, work: Callable[[], object]) -> Speaker:
    await _change(services, work)
    return await _listed(services, name)


async def _change(services: Services, work: Callable[[], object]) -> None:
    """The change is in effect on every stream, and in the history, before it is answered."""
    async with services.cluster.using_voices(to_change=True):
        await asyncio.to_thread(work)
    await asyncio.to_thread(services.registry.refresh)
    await services.runner.share_voices()
    await services.history.follow_voices()


async def _listed(services: Services, name: str) -> Speaker:
    return (await asyncio.to_thread(listing, services.registry.store, name))[0]


def _text(form: Form, key: str) -> str:
    if not isinstance(value := form.get(key), str):
        raise HTTPException(400, f"`{key}` is needed, as text")
    return value


def _flag(form: Form, key: str) -> bool:
    try:
        return TypeAdapter(bool).validate_python(form.get(key, False))
    except ValidationError:
        raise HTTPException(400, f"`{key}` must be true or false") from None
