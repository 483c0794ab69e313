"""The ASGI application."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.requests import HTTPConnection

from earmark.common.assets import FRONTEND
from earmark.errors import ClusterError, EarmarkError, SpeakerError, StoreError, StreamRefusedError, explain
from earmark.http.guard import Guard
from earmark.http.middleware import Limits, Revocation
from earmark.http.routes import (
    calls,
    classify,
    decisions,
    history,
    listen,
    page,
    speakers,
    spectrogram,
    status,
    streams,
    switches,
)
from earmark.http.services import Services

_REFUSAL_STATUS = {"bad-id": 400, "taken": 409, "full": 503, "bad-name": 400, "missing": 404, "unfit": 422}


class Problem(BaseModel):
    detail: str


def create_app(services: Services) -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet.
    app = FastAPI(
        title="Earmark", version=status.VERSION, docs_url=None, redoc_url=None, responses={"4XX": {"model": Problem}}
    )
    app.state.services = services
    app.add_middleware(Limits, settings=services.settings.limits)
    app.add_middleware(Revocation, services=services)
    app.add_middleware(Guard, current_settings=lambda: services.settings)  # The last to be added is the first to run.
    app.add_exception_handler(EarmarkError, _explain)
    app.add_exception_handler(Exception, _apologise)
    app.add_exception_handler(RequestValidationError, _explain)
    app.router.routes.extend(services.cluster.routes)
    for module in (page, status, listen, streams, classify, spectrogram, switches, calls, decisions, history, speakers):
        app.include_router(module.router)
    app.mount("/static", page.Files(directory=FRONTEND))
    return app


async def _apologise(request: HTTPConnection, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "this is a bug in Earmark; its log has the details"}, 500)


async def _explain(request: HTTPConnection, error: Exception) -> JSONResponse:
    code = _REFUSAL_STATUS[error.why] if isinstance(error, StreamRefusedError | SpeakerError) else 400
    code = 503 if isinstance(error, StoreError | ClusterError) else code
    return JSONResponse({"detail": explain(error) if isinstance(error, RequestValidationError) else str(error)}, code)
