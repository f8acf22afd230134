"""Where a folder's files are published."""

from pathlib import PurePosixPath
from urllib.parse import quote

from cag_serve.settings.knowledge import PAGE

BUILT_INTO_PAGES = (".md", ".markdown", ".mdx", ".rst")
FRONT_PAGES = ("index", "readme")


def public_address(template: str, name: str) -> str:
    """Any other file than a page's source keeps its name, as site generators copy it."""
    base, is_built, ending = template.partition(PAGE)
    path = PurePosixPath(name)
    if not is_built or path.suffix.lower() not in BUILT_INTO_PAGES:
        return f"{base.rstrip('/')}/{quote(name)}"
    page = path.with_suffix("")
    if page.name.lower() in FRONT_PAGES and not ending.startswith("."):
        if not page.parent.name:
            return base
        page = page.parent
    return f"{base}{quote(str(page))}{ending}"
