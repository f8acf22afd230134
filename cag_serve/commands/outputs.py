"""The files that commands write at the end of a long run."""

import os
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from cag_serve.core.errors import StartError

_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
_TEMPLATES.filters |= {"percent": "{:.1%}".format, "whole": "{:,.0f}".format}


def make_way_for(path: Path, *inputs: Path | None) -> None:
    """Makes its folder. Fails now if it could not be written, or is one of the command's inputs."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StartError(f"cannot make the folder {path.parent}: {error.strerror}") from None
    if path.is_dir():
        raise StartError(f"{path} is a folder; name a file in it")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise StartError(f"{path} is read by this command; name another file to write")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise StartError(f"cannot write {path}: Permission denied")


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _TEMPLATES.get_template(template).render(**values)
    path.write_text(page, encoding="utf-8", errors="replace")
