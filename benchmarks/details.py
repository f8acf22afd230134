"""Free hits on ordinary questions, and on ones that add a detail which changes the answer.

python -m benchmarks.details DATA [QUESTIONS]
The cache holds BANKING77's questions on five topics. Its checker knows their labels.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.data import banking, lines
from tests.harness import Server, Upstream, last_message, scripted

HELD_OUT = 100
WITH_NO_MODEL = {"Cache-Control": "only-if-cached, no-store"}

OUR_OWN = Path(__file__).with_name("questions") / "details.jsonl"

details = lines(sys.argv[2] if len(sys.argv) > 2 else OUR_OWN)
topics = {row["label"] for row in details}
rows = [row for row in banking(Path(sys.argv[1])) if row.label in topics]
answers = {" ".join(row.question.split()): row.answer for row in rows}


def verdicts(case):
    return "".join("NY"[answer == answers[case["question"]]] for answer in case["answers"])


def is_free(server, question):
    body = {"messages": [{"role": "user", "content": question}]}
    status, _, _ = server.http("POST", "/v1/chat/completions", body, **WITH_NO_MODEL)
    return status == 200


with Upstream() as upstream, tempfile.TemporaryDirectory() as folder:
    upstream.answer = lambda body: answers[last_message(body)]
    upstream.check = verdicts
    checker = {"name": "checker", "qualify": False}
    with Server(scripted(upstream, data_dir=folder, checker=checker)) as server:
        questions = list(answers)
        for question in questions[HELD_OUT:]:
            server.ask(question)
        server.settle()
        ordinary = sum(is_free(server, question) for question in questions[:HELD_OUT])
        print(f"{ordinary} of {HELD_OUT} ordinary questions are free hits")
        served = [row["question"] for row in details if is_free(server, row["question"])]
        print(f"{len(served)} of {len(details)} with a detail are", *served, sep="\n  ")
