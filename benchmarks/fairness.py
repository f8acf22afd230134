"""What one tenant's flood of misses over FastAPI's manual does to another tenant.

python -m benchmarks.fairness DATA [--code FOLDER] [--misses 200] [--seconds 20] [--files N]
FOLDER holds another version of cag_serve to measure. The upstream takes half a second an answer.
"""

import argparse
import asyncio
import contextlib
import itertools
import shutil
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import aiohttp

from benchmarks.data import lines
from tests.harness import ROOT, RayServer, Upstream, scripted

KEYS = [{"key": name, "tenant": name} for name in ("busy", "quiet")]
REFUND = "How long does a refund take?"
REWORDINGS = [
    f"{greeting}How long {verb} a refund take{ending}"
    for greeting in ("", "Hi, ", "Hello. ")
    for verb in ("will", "would")
    for ending in ("?", ", please?")
]
PRICED = {"PUT": "kettle", "file": "teapot"}
STEADY = 32  # misses under way
EDITS = 3
GIVE_UP = 60  # seconds
PAUSE = 0.02  # between the quiet tenant's requests


class Run:
    def __init__(self, url, session, folder):
        self.url = url
        self.session = session
        self.folder = folder
        self.flood = Counter()
        self.refusals = Counter()  # of the quiet tenant's requests, and of /health

    async def send(self, method, path, key, body=None, control=""):
        """The reply, or None if it was refused."""
        headers = {"Authorization": f"Bearer {key}", "Cache-Control": control}
        async with self.session.request(
            method, self.url + path, json=body, headers=headers
        ) as sent:
            if sent.status == 200:
                return await sent.json()
        (self.flood if key == "busy" else self.refusals)[f"{path} {sent.status}"] += 1

    async def ask(self, question, key="quiet", control=""):
        """How it was answered, and the text."""
        body = {"model": "cag", "messages": [{"role": "user", "content": question}]}
        if reply := await self.send("POST", "/v1/chat/completions", key, body, control):
            return reply["cag"]["cache"], reply["choices"][0]["message"]["content"]
        return "refused", ""

    async def keep_missing(self, questions):
        for question in questions:
            tier, _ = await self.ask(question, "busy")
            self.flood[tier] += 1
            await asyncio.sleep(tier == "refused")

    async def keep_checking_health(self):
        while True:
            await self.send("GET", "/health", "quiet")
            await asyncio.sleep(0.2)

    async def time_hits(self, rewordings):
        """Milliseconds, by the kind of question. A hit that has turned into a miss counts too."""
        times = defaultdict(list)
        lost = 0
        end = time.monotonic() + args.seconds
        for rewording in itertools.cycle(rewordings):
            for kind, question in (("exact", REFUND), ("semantic", rewording)):
                began = time.perf_counter()
                tier, _ = await self.ask(question, control="no-store")  # so it stays a rewording
                times[kind].append(1000 * (time.perf_counter() - began))
                lost += tier != kind
                await asyncio.sleep(PAUSE)
            if time.monotonic() > end:
                return times, lost

    async def set_price(self, how, price):
        text = f"# The {PRICED[how]}\n\nThe {PRICED[how]} costs {price} euros."
        if how == "file":
            (self.folder / "teapot.md").write_text(text)
        else:
            body = {"text": text, "tenants": ["quiet"]}
            await self.send("PUT", "/cag/documents/kettle", "admin", body)

    async def time_edit(self, how, price):
        """Seconds until the old answer is gone, and until the new one has been given."""
        question = f"What does the {PRICED[how]} cost?"
        began = time.monotonic()
        await self.set_price(how, price)
        withdrawn = time.monotonic() - began
        while time.monotonic() < began + GIVE_UP:
            _, text = await self.ask(question)
            if f" {price} euros" in text:
                break
            if text:
                withdrawn = time.monotonic() - began
            await asyncio.sleep(PAUSE)
        return withdrawn, time.monotonic() - began

    async def misses_a_second(self, how=None, prices=None):
        """With `how`, a document changes every second."""
        before = self.flood["miss"]
        began = time.monotonic()
        while time.monotonic() < began + args.seconds:
            if how:
                await self.set_price(how, next(prices))
            await asyncio.sleep(1)
        return (self.flood["miss"] - before) / (time.monotonic() - began)

    async def report(self, name, rewordings, prices):
        times, lost = await self.time_hits(rewordings)
        print(f"{name}:")
        for kind, taken in times.items():
            p95 = sorted(taken)[int(0.95 * len(taken))]
            print(
                f"  {kind} hits: p50 {statistics.median(taken):.1f} ms, p95 {p95:.1f} ms ({len(taken)})"
            )
        print(f"  hits that were lost: {lost}")
        for how in PRICED:
            withdrawn, answered = zip(
                *[await self.time_edit(how, next(prices)) for _ in range(EDITS)]
            )
            print(
                f"  edit by {how}, the slowest of {EDITS}: in effect after {max(withdrawn):.2f} s,"
                f" answered anew after {max(answered):.2f} s",
                flush=True,
            )


async def measure(run):
    prices = itertools.count(10)
    for how in PRICED:
        await run.time_edit(how, next(prices))
    await run.ask(REFUND)
    rewordings = [q for q in REWORDINGS if (await run.ask(q, control="no-store"))[0] == "semantic"]
    assert rewordings, "no rewording is a free hit"
    await run.report("Idle", rewordings, prices)

    run.refusals.clear()
    asked = [row["question"] for row in lines(ROOT / "benchmarks/questions/fastapi.jsonl")]
    questions = (f"{q} (ticket {n})" for n, q in enumerate(itertools.cycle(asked)))
    load = [asyncio.create_task(run.keep_missing(questions)) for _ in range(STEADY)]
    while run.flood["miss"] < 2 * len(asked):  # a passage costs more the first time it is found
        await asyncio.sleep(1)
    print(f"With {STEADY} under way: {await run.misses_a_second():.1f} misses a second")
    load += [asyncio.create_task(run.keep_missing(questions)) for _ in range(args.misses - STEADY)]
    load.append(asyncio.create_task(run.keep_checking_health()))
    await run.report(f"With {args.misses} misses under way", rewordings, prices)
    for how, whose in (("PUT", "the other tenant's"), ("file", "a shared"), (None, "no")):
        rate = await run.misses_a_second(how, prices)
        print(f"  while {whose} document changes: {rate:.1f} misses a second")
    print(f"  the flood's replies: {dict(run.flood)}")
    print(f"  refusals of the other tenant and of /health: {dict(run.refusals)}")
    for task in load:
        task.cancel()


async def main(server, folder):
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout()
    ) as session:
        await measure(Run(server.url, session, folder))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=lambda path: Path(path).resolve())
parser.add_argument("--code", type=lambda path: Path(path).resolve(), default=ROOT)
parser.add_argument("--misses", type=int, default=200)
parser.add_argument("--seconds", type=float, default=20, help="of hits, idle and under load")
parser.add_argument("--files", type=int, help="of the manual; all by default")
args = parser.parse_args()
# From the scratch folder, or Ray would find the code in this one.
with Upstream() as upstream, tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    docs = Path(scratch) / "docs"
    docs.mkdir()
    for number, page in enumerate(sorted((args.data / "docs_fastapi").rglob("*.md"))[: args.files]):
        shutil.copy(page, docs / f"{number}-{page.name}")
    (docs / "refunds.md").write_text("# Refunds\n\nA refund takes 14 days.")
    upstream.answer = upstream.quote
    upstream.pause = 0.5
    settings = scripted(
        upstream,
        checker=False,  # so that the flood's questions all miss
        knowledge={"sources": [str(docs)]},
        auth={"keys": [*KEYS, {"key": "admin", "admin": True}]},
    )
    with RayServer(settings, Path(scratch), environment={"PYTHONPATH": str(args.code)}) as server:
        asyncio.run(main(server, docs))
