"""How the daemon is doing."""

from importlib.metadata import version

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from earmark.engine.settings import EngineSettings
from earmark.http.services import Injected
from earmark.language.codes import ALL_NAMES, NAMES
from earmark.monitoring.health import Condition
from earmark.monitoring.metrics import PART_FAILING, WAITING_WINDOWS, Exposition

router = APIRouter()
VERSION = version("earmark")


class Readiness(BaseModel):
    ready: bool
    stopping: bool
    language: Condition


class DaemonStatus(BaseModel):
    version: str
    parts: dict[str, Condition]
    zeromq: str | None
    audiosocket_port: int | None
    sip_port: int | None
    candidates: tuple[str, ...]
    lines: list[str]
    routes: list[str]


@router.get("/healthz")
async def alive() -> dict[str, bool]:
    return {"alive": True}


@router.get("/readyz", responses={503: {"model": Readiness}})
async def ready(services: Injected, response: Response) -> Readiness:
    """503, with the reason, until all models are loaded, and once the daemon is stopping."""
    health = services.health
    response.status_code = 200 if health.is_ready else 503
    return Readiness(ready=health.is_ready, stopping=health.is_stopping, language=health.parts["language"])


@router.get("/metrics", response_class=Response)
async def metrics(services: Injected) -> Response:
    WAITING_WINDOWS.set(await services.runner.waiting_windows())
    PART_FAILING.clear()
    for part, condition in services.health.parts.items():
        PART_FAILING.labels(part).set(condition.state == "failed")
    return Response(generate_latest(Exposition()), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/status")
async def status(services: Injected) -> DaemonStatus:
    """The condition of the language model and of each configured source."""
    return DaemonStatus(
        version=VERSION,
        parts=services.health.parts,
        zeromq=services.zeromq_address,
        audiosocket_port=services.audiosocket_port,
        sip_port=services.sip_port,
        candidates=services.runner.settings.languages,
        lines=[*services.runner.settings.lines],
        routes=_routes(services.runner.settings),
    )


def _routes(settings: EngineSettings) -> list[str]:
    """Without rules, each language is its own route."""
    names: set[str] = set()
    for own in settings.by_line.values():
        names.update([route.name for route in own.routes] or own.languages, [own.decision.default_route])
    return sorted(names)


@router.get("/v1/languages")
async def languages(all_names: bool = False) -> dict[str, str] | dict[str, tuple[str, ...]]:
    """Each known language's code and English name or, with `all_names`, a list that begins with that name."""
    return ALL_NAMES if all_names else NAMES
