"""The live view."""

from fastapi import APIRouter
from fastapi.responses import FileResponse

from earmark.assets import FRONTEND

router = APIRouter()

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return FileResponse(FRONTEND / "index.html", headers=_HEADERS)
