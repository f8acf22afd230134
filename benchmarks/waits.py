"""The mean wait for a reply's last token on a help desk, with the cache and without.

python -m benchmarks.waits DATA
The model takes 0.5 s to its first token and writes 60 a second. The checker takes 0.3 s.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.logs import helpdesk
from benchmarks.savings import count_tokens
from tests.harness import Server, Upstream, last_message, scripted

FIRST_TOKEN = 0.5  # seconds
TOKENS_A_SECOND = 60
CHECK = 0.3
CLIENTS = 4

log = helpdesk(Path(sys.argv[1]), "transfers")


def answer(body):
    return log.row_of(last_message(body).rpartition("Question: ")[2])["answer"]


def seconds_to_write(text):
    return FIRST_TOKEN + count_tokens(text) / TOKENS_A_SECOND


class Slow(Upstream):
    async def handle(self, request):
        is_a_check = request.headers.get("X-Cag-Purpose") == "check"
        await asyncio.sleep(CHECK if is_a_check else seconds_to_write(answer(await request.json())))
        return await super().handle(request)


def wait_for(server, row):
    began = time.monotonic()
    reply = server.ask(row["question"], stream=True)
    is_a_hit = reply.cache in ("exact", "semantic")
    kind = ("checked hit" if reply.cag["checked"] else "free hit") if is_a_hit else "miss"
    return kind, time.monotonic() - began


with Slow() as upstream, tempfile.TemporaryDirectory() as folder:
    upstream.answer = answer
    upstream.check = lambda case: "".join(
        "NY"[log.serves(case["question"], text)] for text in case["answers"]
    )
    upstream.counts_tokens = True
    settings = scripted(
        upstream,
        data_dir=folder,
        checker={"name": "checker", "qualify": False},
        knowledge={"sources": [log.documents]},
    )
    with Server(settings) as server, ThreadPoolExecutor(CLIENTS) as clients:
        waits = list(clients.map(lambda row: wait_for(server, row), log.rows))

by_kind = defaultdict(list)
for kind, seconds in waits:
    by_kind[kind].append(seconds)
for kind, seconds in by_kind.items():
    print(f"{kind}: {statistics.mean(seconds):.2f} s ({len(seconds)})")
uncached = statistics.mean(seconds_to_write(row["answer"]) for row in log.rows)
print(f"All: {statistics.mean(s for _, s in waits):.2f} s; the model alone: {uncached:.2f} s")
