"""The page's own files. They hold no data, so they need no key."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from gridhelm.api.dependencies import PathName

# Plotly styles what it draws inline. Scripts get no such leave.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    # Checked against its ETag on each visit, so that an upgrade never mixes old modules with new.
    "Cache-Control": "no-cache",
}
# This finds plotly's folder without importing it.
FILES = StaticFiles(directory=Path(__file__).parent / "static", packages=[("plotly", "package_data")])

# The system's table may be wrong, as Windows' often is, and a browser then refuses the file.
for suffix, media_type in {
    ".js": "text/javascript",
    ".css": "text/css",
    ".html": "text/html",
    ".svg": "image/svg+xml",
}.items():
    mimetypes.add_type(media_type, suffix)

router = APIRouter(include_in_schema=False)


@router.get("/")
async def index(request: Request) -> Response:
    return await page_file("index.html", request)


@router.get("/page/{name}")
async def page_file(name: PathName, request: Request) -> Response:
    response = await FILES.get_response(name, request.scope)
    response.headers.update(HEADERS)
    return response
