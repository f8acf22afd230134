"""A help centre's export: records in JSON or CSV whose bodies are web pages."""

import re
from collections.abc import Sequence
from typing import Any

from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.html import from_html

Record = dict[str, Any]

_END_TAG = re.compile(r"</(?:p|div|span|h[1-6]|li|td|pre|a|b|strong|em|ac:[\w-]+)>|<br ?/?>", re.I)
_BODIES = ("body", "article_body", "html_body")
_TITLES = ("title", "article_title")
_OF_AN_ARTICLE = {"html_url", "section_id", "section", "locale", "draft", "status", "_links"}
_UNPUBLISHED = ("draft", "trashed", "deleted", "archived", "historical")


def shown_text(value: str, allowance: Allowance) -> str:
    """Of a field that may hold HTML, as a product's description does."""
    is_html = "<" in value and _END_TAG.search(value)
    return from_html(value, allowance=allowance).markdown if is_html else value


def as_articles(records: Sequence[Any], allowance: Allowance) -> Content | None:
    """Each becomes a document of its own. None if the records are something else."""
    if not records or not all(isinstance(record, dict) for record in records):
        return None
    articles = [{_plain(name): value for name, value in each.items()} for each in records]
    if not all(map(_is_an_article, articles)):
        return None
    if not any(_END_TAG.search(_body(article)) for article in articles):
        return None
    content = Content("")
    for number, article in enumerate(articles, 1):
        name = str(article.get("id") or article.get("article_id") or number)[:100]
        if name in content.members or name in content.skipped:  # a translation of another
            name = f"{name}-{number}"
        if reason := _why_withheld(article):
            content.skipped[name] = reason
            continue
        url = str(article.get("html_url") or "")
        fields = {"title": _first(article, _TITLES), "url": url}
        content.members[name] = Content(from_html(_body(article), url, allowance).markdown, fields)
    return content


def _is_an_article(record: Record) -> bool:
    has_a_body = not record.keys().isdisjoint(_BODIES)
    is_described = isinstance(record.get("body"), dict) or record.keys() & _OF_AN_ARTICLE
    return bool(has_a_body and is_described and isinstance(_first(record, _TITLES), str))


def _body(article: Record) -> str:
    body = _first(article, _BODIES)
    if isinstance(body, dict):  # Confluence gives each form of it under its name
        form = _first(body, ("storage", "export_view", "view"))
        body = form.get("value") if isinstance(form, dict) else None
    return body if isinstance(body, str) else ""


def _why_withheld(article: Record) -> str | None:
    if str(article.get("draft")).lower() == "true" or article.get("status") in _UNPUBLISHED:
        return "it is not published"
    if article.get("user_segment_id") or article.get("user_segment_ids"):
        return "it is only for a user segment; to index it, remove that field"
    return None


def _first(record: Record, names: Sequence[str]) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_")
