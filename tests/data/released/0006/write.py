"""Writes the fixtures beside it by using commit d52bc4b through its HTTP API.

Run it with that commit's checkout alone on PYTHONPATH.
"""

import runpy
import tempfile
from pathlib import Path

from cag_serve.cache.archive.parcels import pack_entry
from cag_serve.snapshot.export import export
from tests.harness import Server, Upstream, scripted
from tests.steps import correct, erase, flag, pin, put, review

HERE = Path(__file__).parent
dumping = runpy.run_path(str(HERE.parent / "dumping.py"))
FILES = {
    "billing/refunds.md": "# Refunds\n\nA refund reaches your account within 14 days of the return.",
    "shipping.md": "# Shipping\n\nParcels are shipped by rail and take 5 days.",
}
KEYS = [{"key": "root", "admin": True}, {"key": "acme", "tenant": "acme"}]
PARROT = [{"role": "system", "content": "You are a parrot."}]


def ask(server, question, expected, **fields):
    asked = server.ask(question, **fields)
    assert asked.cache == expected, (question, asked.cag)
    server.settle()
    return asked


def use(server):
    put(server, "tea", "Tea costs 3 euros.", title="Tea", url="https://shop.example/tea")
    put(server, "hours", "The shop opens at 9.")
    put(server, "acme/contract", "Acme's discount is 12 percent.", tenants=["acme"])

    pin(server, "Do you have a loyalty card?", "Yes: ask at the till, it's €0.")
    ask(server, "Do you offer a loyalty card?", "semantic")
    pin(server, "Who is my account manager?", "Dana Reyes.", tenant="acme")
    pin(server, "Is there a beta?", "You are in it.", cag={"namespace": "beta"})
    request = {"messages": [*PARROT, {"role": "user", "content": "Who are you?"}]}
    server.call("POST", "/cag/entries", {"request": request, "answer": "A parrot.", "narrow": True})

    refund = ask(server, "How long does a refund take?", "miss")
    for rewording in ("How long will a refund take?", "How long do refunds take?"):
        ask(server, rewording, "semantic")
    correct(server, refund.cag["entry_id"], "A refund takes two weeks at most.")

    ask(server, "How are parcels shipped?", "miss", user="ann")
    flag(server, ask(server, "In what way are parcels shipped?", "semantic", user="ann"))
    ask(server, "What is Acme's discount?", "miss", key="acme")
    flag(server, ask(server, "What is Acme's discount?", "exact", key="acme"))

    hours = ask(server, "When does the shop open?", "miss")
    correct(server, hours.cag["entry_id"], "At nine sharp.")
    put(server, "hours", "The shop opens at 10.")

    allergy = ask(server, "Is there gluten in the tea?", "miss", user="bo")
    correct(server, allergy.cag["entry_id"], "None at all.")
    erase(server, "bo")
    return ask(server, "What does tea cost?", "miss")


def main(folder, upstream):
    for name, text in FILES.items():
        file = folder / "docs" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    upstream.answer = upstream.quote
    upstream.check = lambda case: "Y" * len(case["answers"])
    args = scripted(
        upstream,
        data_dir=folder / "data",
        model={"personal": False},
        checker={"qualify": False, "prices": {"input": 0.001, "output": 0.001}},
        knowledge={"sources": [folder / "docs"]},
        cache={"audit_rate": 0, "refresh": False},
        auth={"keys": KEYS},
    )
    with Server(args) as server:
        server.key = "root"
        tea = int(use(server).cag["entry_id"], 16)
        parcel = server.run(server.service.store.run(lambda db: pack_entry(db, [tea])))
        assert len(review(server)) == 3
        lists = ("documents", "entries", "review", "requests", "edits")
        listed = {name: server.call("GET", f"/cag/{name}")["data"] for name in lists}
    (HERE / "archived").write_bytes(parcel)
    export(server.settings.database, str(HERE / "snapshot"))
    dumping["save"](HERE / "listed.json", listed | {"files": list(FILES.items())})
    dumping["save"](HERE / "rows.json", dumping["rows_of"](folder / "data" / "cag.db"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Upstream() as running:
        main(Path(scratch), running)
