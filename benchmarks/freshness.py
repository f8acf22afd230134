"""Moves FastAPI's manual on by a year under load, and counts what is served and kept.

python benchmarks/freshness.py DATA
"""

import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from data import shuffled

from cag_serve.engines.absent import AbsentEngine
from cag_serve.engines.base import Delta, Usage
from cag_serve.errors import ApiError
from cag_serve.knowledge.files import SourceFiles
from cag_serve.request import Controls, Request
from cag_serve.service import Service
from cag_serve.settings import Settings

MANUAL = Path(sys.argv[1]) / "docs_fastapi"
QUESTIONS = 200


class Quoting(AbsentEngine):
    async def generate(self, request):
        yield Delta(request.question[230:500], finish="stop", usage=Usage(500, 50))


async def load(service, questions, seconds):
    """Asks 100 times a second, for hits only. Returns when each came, its time and its chunks."""
    hits, end = [], time.perf_counter() + seconds
    for question in cycle(questions):
        due = time.perf_counter() + 0.01
        await asyncio.sleep(0.01)
        if due > end:
            return hits
        try:
            reply = await service.router.answer(
                Request.asking(question, controls=Controls(only_if_cached=True))
            )
            hits.append((due, 1000 * (time.perf_counter() - due), reply.outcome))
        except ApiError:
            continue


def p95(hits):
    return statistics.quantiles([milliseconds for _, milliseconds, _ in hits], n=20)[-1]


async def main(folder):
    shutil.copytree(MANUAL / "old", folder / "docs", copy_function=shutil.copyfile)
    given = {
        "data_dir": folder / "data",
        "knowledge": {"sources": [folder / "docs"]},
        "agent": {"planning": False},
    }
    began, service = (
        time.perf_counter(),
        await Service(Settings.from_args(given), Quoting("quoting")).start(),
    )
    chunks = list(service.knowledge.corpus.chunks.values())
    print(f"Indexed {len(chunks)} chunks in {time.perf_counter() - began:.0f} s")
    topics = sorted(
        {
            f"What do the docs say on {c.heading.rpartition(' > ')[2]} in {c.document.title}?"
            for c in chunks
        }
    )
    questions = shuffled(topics)[:QUESTIONS]
    first = {q: (await service.router.answer(Request.asking(q))).outcome for q in questions}
    await service.settle()
    idle = await load(service, questions, 5)

    for path in [folder / "docs", *(folder / "docs").rglob("*")]:
        path.chmod(0o755)
    shutil.rmtree(folder / "docs" / "tutorial")
    shutil.copytree(
        MANUAL / "new", folder / "docs", copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    for path in list((folder / "docs").rglob("*.md")):
        if not (MANUAL / "new" / path.relative_to(folder / "docs")).exists():
            path.unlink()
    saved = time.perf_counter()
    during = await load(service, questions, 40)

    files = SourceFiles(service.settings)
    current = {
        chunk.id for id, file in files.list().items() for chunk in files.read(id, file).chunks
    }
    outdated = [
        due - saved
        for due, _, outcome in during
        if not current.issuperset(outcome.grounding.chunks)
    ]
    unchanged = [
        o for o in first.values() if o.grounding.chunks and current.issuperset(o.grounding.chunks)
    ]
    kept = [
        w
        for o in unchanged
        if (w := service.table.wordings.get(o.wording_id)) and w.status == "live"
    ]
    print(
        f"Outdated hits later than 2 s after the save: {sum(t > 2 for t in outdated)}; the last at {max(outdated, default=0):.1f} s"
    )
    print(f"Kept {len(kept)} of the {len(unchanged)} answers whose chunks did not change")
    print(f"Hits' p95: {p95(idle):.1f} ms before, {p95(during):.1f} ms during ({len(during)} hits)")
    await service.close()


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(Path(scratch)))
