"""What `cag-serve analyze` predicts from questions alone, beside the measured hit rate.

python -m benchmarks.analysis DATA
"""

import asyncio
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.data import lines, shuffled
from benchmarks.logs import Log, bitext, helpdesk, xquad
from cag_serve.commands.forecast import forecast
from cag_serve.commands.logs import Row, read_log
from cag_serve.commands.replay import embedder_for, with_answers, without_documents
from cag_serve.commands.scratch import scratch_service
from cag_serve.commands.stand_ins import LoggedAnswers
from cag_serve.core.request import Request
from cag_serve.settings import Settings

ORDER_QUESTIONS = {
    "Order {} is on its way, and arrives within three days.": [
        "Where is my order {}?",
        "Can you track order #{} for me?",
        "order {} still hasn't arrived",
        "What is the status of order {}?",
    ],
    "I have cancelled order {}, and you will not be charged.": [
        "Please cancel order {}",
        "I want to cancel my order {}.",
        "Can order #{} still be cancelled?",
    ],
    "The refund for order {} reaches you in five days.": [
        "When do I get the refund for order {}?",
        "I returned order {}, where is my money?",
    ],
}
ASKED_AGAIN = 0.15  # the share of questions about an earlier order
FIELDS = ("question", "answer", "topic")


def orders(count):
    draw = random.Random(0)
    cases = []
    for _ in range(count):
        is_again = cases and draw.random() < ASKED_AGAIN
        new = draw.choice(list(ORDER_QUESTIONS)), draw.randrange(10_000, 1_000_000)
        cases.append(draw.choice(cases[-50:]) if is_again else new)
    return [
        Row(draw.choice(ORDER_QUESTIONS[answer]).format(n), answer.format(n), answer.format(n))
        for answer, n in cases
    ]


def log_of(rows):
    return Log([dict(zip(FIELDS, (row.question, row.answer, row.label))) for row in rows])


def labelled(path, count):
    return log_of(with_answers(shuffled(read_log(path))[:count], "oos"))


def by_topic(path):
    return Log(shuffled([{name: row[name] for name in FIELDS} for row in lines(path)]))


def pairs(path, count):
    """Each question with its rewording, if the two mean the same."""
    rows = [
        Row(pair[side], label=str(number) if pair["same"] else pair[side])
        for number, pair in enumerate(lines(path)[:count])
        for side in "ab"
    ]
    return log_of(with_answers(shuffled(rows)))


def logs(data, scratch):
    """The constants were chosen on the first five kinds, and not on the others."""
    return {
        "Help desk on cards": helpdesk(data, "cards"),
        "BANKING77": labelled(data / "banking77.jsonl", 600),
        "CLINC150": labelled(data / "clinc150.jsonl", 600),
        "Bitext": bitext(data, part=slice(-600, None)),
        "XQuAD": Log(xquad(data, scratch).rows[-595:]),
        "Help desk on transfers": helpdesk(data, "transfers"),
        "FastAPI's users": by_topic(data / "fastapi_questions.jsonl"),
        "Order numbers": log_of(orders(300)),
        "GPTCache's pairs": pairs(data / "gptcache_mock.jsonl", 200),
    }


async def measured(log, rows, settings, embedder):
    """The hit rate, with the log's labels as the checker."""
    engine = LoggedAnswers(log)
    hits = 0
    async with scratch_service(settings, engine, embedder=embedder, checker=engine) as service:
        for row in rows:
            engine.answers[row.question] = row.answer
            reply = await service.router.answer(Request(row.messages))
            hits += reply.outcome.cache in ("exact", "semantic")
            await service.settle()
    return hits / len(rows)


def main(data, scratch):
    checker = {"name": "labels", "qualify": False}
    settings = without_documents(Settings.from_args({"checker": checker}))
    print("| Log | Requests | Predicted | Measured |\n|---|---|---|---|")
    for name, log in logs(data, scratch).items():
        rows = [Row(row["question"], row["answer"]) for row in log.rows]
        embedder = embedder_for(rows, settings)
        low, high = forecast(rows, embedder, settings).hit_rate
        rate = asyncio.run(measured(log, rows, settings, embedder))
        print(f"| {name} | {len(rows)} | {low:.0%} to {high:.0%} | {rate:.1%} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
