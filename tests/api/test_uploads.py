import json
import urllib.request

import pytest
from starlette.datastructures import QueryParams

from cag_serve.api.uploads import read_upload
from cag_serve.core.errors import BadRequest
from tests.knowledge.readers.files import saved, sheet_of, zipped

FORM = "application/x-www-form-urlencoded"
JSON = "application/json"


def upload(id, body, content_type=None, query=""):
    return read_upload(id, body.encode(), content_type, QueryParams(query))


@pytest.mark.parametrize("id", ["a", "a.md", "a.pdf", "a.json", "a.jsonl"])
@pytest.mark.parametrize("content_type", [None, FORM, JSON, "text/plain;charset=UTF-8"])
def test_the_json_form_is_taken_under_any_type(id, content_type):
    body = json.dumps({"text": "Hello", "url": "https://example.com"})
    read = upload(id, body, content_type, "tenants=acme")
    assert read.content.markdown == "Hello"
    assert (read.fields["url"], read.fields["tenants"]) == ("https://example.com", ["acme"])


@pytest.mark.parametrize(
    "id, body, content_type, expected",
    [
        ("a", "<p>Hi</p>", "text/html; charset=utf-8", "Hi"),
        ("a.csv", "A,B\nx,y", FORM, "- A: x; B: y"),
        ("a.csv", "A,B\nx,y", "text/plain", "- A: x; B: y"),
        ("a.json", '{"name": "x"}', JSON, "- name: x"),
        ("a.json", '[{"text": "x"}]', None, "- text: x"),
        ("a", '{"text": "x"}\n{"text": "y"}', "application/x-ndjson", "- text: x\n\n- text: y"),
    ],
)
def test_a_file_is_read_by_its_type_or_its_id(id, body, content_type, expected):
    read = upload(id, body, content_type, "tenants=a,b&tenants=c&title=T")
    assert read.content.markdown == expected
    assert (read.fields["title"], read.fields["tenants"]) == ("T", ["a", "b", "c"])


@pytest.mark.parametrize(
    "id, body, content_type, query",
    [
        ("a.md", '{"text": "x", "tenants": ["acme"]', FORM, ""),
        ("a.json", '{"text": "x", "tenant": ["acme"]}', JSON, ""),
        ("a.md", "[]", JSON, ""),
        ("a.md", "", None, ""),
        ("a.md", "Hi", None, "tenant=acme"),
        ("a.md", '{"text": "x"}', JSON, "tenant=acme"),
        ("a.md", '{"text": "x", "tenants": ["*"]}', JSON, "tenants=acme"),
        ("a.md", "--x", "multipart/form-data; boundary=x", ""),
        ("a.png", "Hi", "image/png", ""),
        ("a.pdf", "Hi", None, ""),
    ],
)
def test_a_faulty_request_is_refused_not_indexed(id, body, content_type, query):
    with pytest.raises(BadRequest):
        upload(id, body, content_type, query)


def test_an_archive_is_put_cited_and_deleted(rag):
    server = rag()
    fruit = saved(sheet_of([["Fruit", "Colour"], ["Quince", "yellow"]]).parent)
    data = zipped({"food/fruit.xlsx": fruit, "logo.png": ""})
    put = urllib.request.Request(f"{server.url}/cag/documents/all.zip", data, method="PUT")
    with urllib.request.urlopen(put) as response:
        reply = json.load(response)
    assert (reply["chunks"], list(reply["skipped"])) == (1, ["all.zip/logo.png"])
    assert server.ask("What colour is a quince?").sources[0] == "all.zip/food/fruit.xlsx"
    server.call("DELETE", "/cag/documents/all.zip")
    assert "all.zip/food/fruit.xlsx" not in server.ask("What colour is a quince?").sources


@pytest.mark.parametrize("id", ["a.json", "a.jsonl", "a.txt"])
def test_a_file_that_looks_like_the_json_form_cannot_name_its_readers(id):
    body = '{"text": "Hello", "tenants": ["globex"]}'
    assert upload(id, body, query="as=file&tenants=acme").fields["tenants"] == ["acme"]
