"""The dashboard's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter
from starlette.responses import Response

FOLDER = Path(__file__).with_name("dashboard")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
PAGES = {"/dashboard": FOLDER / "index.html"} | {
    f"/dashboard/{file.name}": file for file in FOLDER.iterdir() if file.suffix in MEDIA_TYPES
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # modules of two versions must not meet
}


def page_routes() -> APIRouter:
    router = APIRouter()
    for path, file in PAGES.items():
        page = Response(file.read_bytes(), 200, HEADERS, MEDIA_TYPES[file.suffix])
        router.add_route(path, page, ["GET"])  # type: ignore[arg-type]
    return router
