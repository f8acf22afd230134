"""The HTML reports that commands write."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
_TEMPLATES.filters |= {"percent": "{:.1%}".format, "whole": "{:,.0f}".format}


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _TEMPLATES.get_template(template).render(**values)
    path.write_text(page, encoding="utf-8", errors="replace")
