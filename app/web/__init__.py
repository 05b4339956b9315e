"""The page at `/`. It is plain files, and uses the same routes as any other client."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).parent / "static"
# The report is shown in a sandboxed frame, which inherits this policy and has its script and style inline.
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)


def add_page(service: FastAPI) -> None:
    @service.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    service.mount("/static", StaticFiles(directory=_STATIC))
