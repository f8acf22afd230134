"""The dashboard's files and the chat's. They hold no data, so they need no key."""

import json
from pathlib import Path

from starlette.responses import Response

DASHBOARD = Path(__file__).with_name("dashboard")
CHAT = Path(__file__).with_name("chat")
CHAT_SCRIPTS = ("dom", "words", "markdown", "server", "answer", "conversation", "main")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # modules of two versions must not meet
    "X-Content-Type-Options": "nosniff",
}
WIDGET_HEADERS = {"Cache-Control": "max-age=600", "Cross-Origin-Resource-Policy": "cross-origin"}


def _page(file: Path) -> Response:
    return Response(file.read_bytes(), 200, HEADERS, MEDIA_TYPES[file.suffix])


def _widget() -> Response:
    """One plain script with its style inside, so that one tag on any site is enough."""
    style = json.dumps((CHAT / "style.css").read_text("utf-8"))
    scripts = [(CHAT / f"{name}.js").read_text("utf-8") for name in CHAT_SCRIPTS]
    lines = ["(() => {", '"use strict";', f"const STYLE = {style};", *scripts, "})();"]
    return Response("\n".join(lines), 200, HEADERS | WIDGET_HEADERS, MEDIA_TYPES[".js"])


PAGES = {
    "/": _page(CHAT / "index.html"),
    "/widget.js": _widget(),
    "/dashboard": _page(DASHBOARD / "index.html"),
} | {
    f"/dashboard/{file.name}": _page(file)
    for file in DASHBOARD.iterdir()
    if file.suffix in MEDIA_TYPES
}
