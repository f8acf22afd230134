"""Writes the fixtures beside it by using version 0.1.0 through its HTTP API.

Run it with that version's checkout and its tests folder on PYTHONPATH, and with no network:
that version leaves ONNX Runtime's telemetry on unless ORT_DISABLE_TELEMETRY=1 is set.
"""

import json
import runpy
import tempfile
from pathlib import Path

from harness import Server, Upstream, last_message, scripted

HERE = Path(__file__).parent
dumping = runpy.run_path(str(HERE.parent / "dumping.py"))
FILES = {
    "billing/refunds.md": "# Refunds\n\nA refund reaches your account within 14 days of the return.",
    "shipping.md": "# Shipping\n\nParcels are shipped by rail and take 5 days.",
    "Nightjar.md": "# Nightjar\n\nNightjar is a novel written by Ines Okafor.",
    "Ines Okafor.md": "# Ines Okafor\n\nInes Okafor grew up in Tromso.",
}
PLAN = [
    {"id": "s1", "tool": "search", "arguments": {"query": "who wrote Nightjar"}, "depends_on": []},
    {"id": "s2", "tool": "search", "arguments": {"query": "{s1} home town"}, "depends_on": []},
]
KEYS = [{"key": "root", "admin": True}, {"key": "acme", "tenant": "acme"}]


def answer(body):
    if "response_format" in body:
        return json.dumps({"steps": PLAN})
    if "What will tea cost?" in last_message(body):
        return "Bicycles may not be taken on the night train."
    return Upstream.quote(body)


def pin(server, question, text, before=(), tenant="default"):
    request = {"model": "cag", "messages": [*before, {"role": "user", "content": question}]}
    server.call("POST", "/cag/entries", {"request": request, "answer": text, "tenant": tenant})


def ask(server, question, expected, **fields):
    asked = server.ask(question, **fields)
    assert asked.cache == expected, (question, asked.cag)
    server.settle()
    return asked


def correct(server, asked, text):
    server.call("PUT", f"/cag/entries/{asked.cag['entry_id']}", {"answer": text})


def mark_wrong(server, asked):
    server.call("POST", "/cag/feedback", {"completion_id": asked.id, "correct": False})


def use(server):
    server.call("PUT", "/cag/documents/tea", {"text": "Tea costs 3 euros.", "title": "Tea"})
    server.call("PUT", "/cag/documents/hours", {"text": "The shop opens at 9."})
    contract = {"text": "Acme's discount is 12 percent.", "tenants": ["acme"]}
    server.call("PUT", "/cag/documents/acme/contract", contract)

    pin(server, "Do you have a loyalty card?", "Yes: ask at the till, it's €0.")
    pin(server, "Who is my account manager?", "Dana Reyes.", tenant="acme")
    pin(server, "Who are you?", "A parrot.", [{"role": "system", "content": "You are a parrot."}])

    refund = ask(server, "How long does a refund take?", "miss")
    ask(server, "How long will a refund take?", "bypass", control="no-cache")
    ask(server, "How long do refunds take?", "bypass", control="no-cache")
    correct(server, refund, "A refund takes two weeks at most.")

    ask(server, "How are parcels shipped?", "miss", user="ann")
    mark_wrong(server, ask(server, "How are the parcels shipped?", "semantic", user="ann"))
    ask(server, "What is my discount?", "miss", key="acme")
    mark_wrong(server, ask(server, "What is my discount?", "exact", key="acme"))

    correct(server, ask(server, "When does the shop open?", "miss"), "At nine sharp.")
    server.call("PUT", "/cag/documents/hours", {"text": "The shop opens at 10."})

    planned = ask(server, "Which town was home to the person who wrote the novel Nightjar?", "miss")
    assert planned.cag["plan"] == "generated"
    ask(server, "What does tea cost?", "miss")


def fail_an_audit(server):
    ask(server, "What will tea cost?", "semantic")


def main(folder, upstream):
    for name, text in FILES.items():
        file = folder / "docs" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    upstream.answer = answer
    for step, audit_rate in ((use, 0), (fail_an_audit, 1)):
        args = scripted(
            upstream,
            data_dir=folder / "data",
            knowledge={"sources": [folder / "docs"]},
            cache={"audit_rate": audit_rate, "refresh": False},
            auth={"keys": KEYS},
        )
        with Server(args) as server:
            server.key = "root"
            step(server)
            lists = ("documents", "entries", "review")
            listed = {name: server.call("GET", f"/cag/{name}")["data"] for name in lists}
    dumping["save"](HERE / "listed.json", listed | {"files": list(FILES.items())})
    dumping["save"](HERE / "rows.json", dumping["rows_of"](folder / "data" / "cag.db"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Upstream() as running:
        main(Path(scratch), running)
