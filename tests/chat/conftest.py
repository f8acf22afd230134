"""Two replicas on one database, shared by these tests. Each test takes a tenant of its own."""

import re
from itertools import count

import pytest
from aiohttp import web

from tests.dashboard.conftest import browser, page  # noqa: F401
from tests.harness import Server, Upstream, last_message, patient

PAGES = {
    "help/refunds.md": "# Refunds\n\nA refund reaches your account within 14 days of the return.",
    "staff/refunds.md": "# Refunds for staff\n\nA refund takes only a day with the override code 4711.",
}
HANDOVER = "Write to help@shop.example."
PRICES = {"input": 0, "output": 100_000}  # a word costs 0.10
CAPPED = [f"capped-{number}" for number in range(10)]  # each may spend 1.00 a day
_numbers = count()


class WithOtherRoutes(Upstream):
    async def handle(self, request):
        if request.path.endswith("/audio/speech"):
            return web.Response(body=b"sound", content_type="audio/mpeg")
        if request.path.endswith("/rerank"):
            return web.json_response({"usage": {"prompt_tokens": 5, "completion_tokens": 2}})
        return await super().handle(request)


def repeat_the_facts(body):
    given = " ".join(str(message["content"]) for message in body.get("messages", []))
    facts = re.findall(r"14 days|4711", given or last_message(body))
    return f"It is {' and '.join(dict.fromkeys(facts)) or 'not known'}."


@pytest.fixture(scope="package")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    for name, text in PAGES.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    limits = {name: {"spend_per_day": 1} for name in CAPPED} | {"slow": {"requests_per_minute": 6}}
    with WithOtherRoutes() as upstream:
        args = patient(
            upstream,
            data_dir=folder / "data",
            auth={"keys": [{"key": "root", "admin": True}], "limits": limits},
            knowledge={"sources": [folder / "help", folder / "staff"], "handover": HANDOVER},
            model={"prices": PRICES, "others": ["voice"]},
            checker={"qualify": False},
            cache={"audit_rate": 0},
        )
        with Server(args) as first, Server(args) as second:
            first.key = second.key = "root"
            first.capped = iter(CAPPED)
            yield first, second, upstream


@pytest.fixture
def model(pair):
    upstream = pair[2]
    upstream.answer, upstream.pause = repeat_the_facts, 0
    upstream.check = lambda case: "Y" * len(case["answers"])
    upstream.open.set()
    upstream.calls.clear()
    return upstream


@pytest.fixture
def first(pair, model):
    return pair[0]


@pytest.fixture
def second(pair, model):
    return pair[1]


@pytest.fixture
def tenant():
    return f"shop-{next(_numbers)}"


@pytest.fixture
def make_key(first, tenant):
    return lambda **terms: first.call("POST", "/cag/keys", {"tenant": tenant} | terms)
