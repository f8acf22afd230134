"""Times misses in whichever version of cag_serve is on the path. `benchmarks/misses.py` runs it."""

import asyncio
import json
import re
import sys
import tempfile
import time

from cag_serve.engines.base import AbsentEngine, Delta, Request
from cag_serve.service import Service
from cag_serve.settings import Settings


class Quoter(AbsentEngine):
    """Answers with the opening of its first passage, at a real answer's length."""

    asked = ""

    async def generate(self, request):
        if "response_format" in request.options:  # the planner's turn
            step = {"id": "s1", "tool": "search", "arguments": {"query": Quoter.asked[:200]}}
            yield Delta(json.dumps({"steps": [step]}))
        else:
            found = re.search(r"\n\[1\] [^\n]*\n(.{1,400})", request.question, re.S)
            yield Delta(found[1] if found else "Hello.")
        yield Delta(finish="stop")


async def pages_for(service, question):
    Quoter.asked = question
    reply = await service.router.answer(Request.asking(question))
    await service.settle()
    return [source["id"] for source in reply.outcome.grounding.sources]


async def main(task, folder):
    args = {
        "data_dir": folder,
        "knowledge": {"sources": [task["documents"]]},
        "agent": {"planning": task["planning"]},
    }
    if "checker" in Settings.model_fields:
        args["checker"] = None
    service = await Service(Settings.from_args(args), Quoter("quoter")).start()
    for question in task["warm_up"]:
        await pages_for(service, question)
    began = time.process_time()
    pages = [await pages_for(service, question) for question in task["questions"]]
    print(json.dumps({"seconds": time.process_time() - began, "pages": pages}))
    await service.close()


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(json.load(sys.stdin), scratch))
