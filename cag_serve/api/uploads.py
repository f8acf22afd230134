"""What a PUT of a document brings: the JSON form, or a file's bytes."""

import re
from typing import Any

import orjson
from starlette.datastructures import QueryParams

from cag_serve.api.bodies import DocumentBody
from cag_serve.api.payloads import parse_json, validate
from cag_serve.core.errors import BadRequest
from cag_serve.knowledge import readers
from cag_serve.knowledge.editing import Upload
from cag_serve.knowledge.readers.formats import FORMATS, media_type_of
from cag_serve.text.files import Unreadable

_STARTS_AN_OBJECT = re.compile(rb"\s*\{\s*[\"'}]")
_JSON_FORMATS = (".json", ".jsonl", ".ndjson")
_FIELDS = frozenset(DocumentBody.model_fields)
_PARAMETERS = _FIELDS - {"text"}


def read_upload(id: str, data: bytes, content_type: str | None, query: QueryParams) -> Upload:
    given = _parameters(query)
    is_a_file = query.get("as") == "file"
    if not data.strip():
        sendable = 'The body is empty. Send {"text": ...}, or a file\'s bytes.'
        raise BadRequest("The file is empty." if is_a_file else sendable)
    if not is_a_file and _is_json_form(id, data, content_type):
        form = parse_json(data)
        if isinstance(form, dict):
            form = _merged(given, form)
        body = validate(DocumentBody, form)
        fields = body.model_dump(exclude={"text"})
        return Upload(readers.read_markdown(body.text, id), fields, body.text)

    fields = validate(DocumentBody, given | {"text": ""}).model_dump(exclude={"text"})
    if media_type_of(content_type).startswith("multipart/"):
        raise BadRequest("Send the file's bytes as the body, not in a multipart form.")
    if not readers.format_of(id, content_type):
        send = "Send" if is_a_file else 'Send {"text": ...}, or'
        raise BadRequest(
            f"{send} a file whose Content-Type or id says that it is one of {', '.join(FORMATS)}.",
        )
    try:
        return Upload(readers.read(data, id, content_type), fields)
    except Unreadable as error:
        raise BadRequest(f"The file cannot be read: {error}.") from None


def _parameters(query: QueryParams) -> dict[str, Any]:
    known = {*_PARAMETERS, "for", "as"} if query.get("as") == "file" else {*_PARAMETERS, "for"}
    if unknown := query.keys() - known:  # a misspelt `tenants` would open it to all
        names = ", ".join(sorted(_PARAMETERS))
        raise BadRequest(f"Unknown parameter {min(unknown)!r}. A document has {names}.")
    given: dict[str, Any] = {name: query[name] for name in query.keys() & _PARAMETERS}
    if "tenants" in given:
        tenants = ",".join(query.getlist("tenants")).split(",")
        given["tenants"] = [name.strip() for name in tenants if name.strip()]
    return given


def _merged(query: dict[str, Any], form: dict[str, Any]) -> dict[str, Any]:
    form = {name: value for name, value in form.items() if value is not None}
    for name in ("tenants", "collection", "type"):  # to pick one of the two could widen access
        if name in query and name in form and query[name] != form[name]:
            raise BadRequest(f"The query and the body differ in {name}.", param=name)
    return query | form


def _is_json_form(id: str, data: bytes, content_type: str | None) -> bool:
    """Clients send it under any type, and a faulty one must be refused, not indexed as a file."""
    is_json = media_type_of(content_type) == "application/json"
    if not _STARTS_AN_OBJECT.match(data):
        return is_json and readers.format_of(id) not in _JSON_FORMATS
    is_json_file = readers.format_of(id, None if is_json else content_type) in _JSON_FORMATS
    if not is_json_file:
        return True
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return False  # JSON Lines, or a fault that the reader names
    is_json_lines = readers.format_of(id, content_type) == ".jsonl"
    return "text" in value and (not is_json_lines or value.keys() <= _FIELDS)
