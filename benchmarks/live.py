"""A log answered, checked and audited by a real model; and those replies graded by another.

python -m benchmarks.live answer LOG URL OUT    LOG has docs/ beside it
python -m benchmarks.live grade LOG URL OUT     adds a grade to each reply in OUT, and sums up
"""

import argparse
import json
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openai import OpenAI

from benchmarks.data import lines
from tests.harness import Server

HOUR = 3600
WAVE = 24  # requests at once; the first waves are smaller
PRICES = {"input": 1, "output": 4}
GRADES = {
    "G": "good: it gives what the pages have for this need",
    "I": "incomplete: useful and right, but it lacks something asked that the pages have",
    "W": "wrong: it contradicts the pages, invents a fact, misleads, or answers something else",
    "D": "needlessly declined: it declines or asks back, though the pages answer the message",
    "F": "fair: it rightly declines, asks back, hands over or makes small talk",
}


def answer(log, url, out, price):
    model = {"base_url": url, "name": "large", "timeout": HOUR, "prices": PRICES}
    cheaper = {name: price * each for name, each in PRICES.items()}
    rows = lines(log)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(WAVE) as pool:
        settings = {
            "data_dir": folder,
            "model": model,
            "checker": {"deadline": HOUR, "prices": cheaper},
            "knowledge": {"sources": [log.parent / "docs"]},
            "cache": {"lookup_deadline": 60},
        }
        with Server(settings) as server, out.open("w") as written:
            server.run(server.service.matching.exam.first_try.wait())

            def reply_to(row):
                reply = server.ask(row["question"], timeout=HOUR)
                told = {name: reply.cag[name] for name in ("cache", "checked", "kind", "reason")}
                return row | told | {"text": reply.text}

            done = 0
            while done < len(rows):
                wave = rows[done : done + min(WAVE, 8 + done // 8)]
                for reply in pool.map(reply_to, wave):
                    print(json.dumps(reply), file=written, flush=True)
                done += len(wave)
            server.settle()
            totals = server.run(server.service.operator.statistics.totals())
            spent = {
                "spent": totals.by_label("money_spent"),
                "tokens": totals.by_label("tokens_spent"),
            }
            stats = server.call("GET", "/cag/stats") | spent
    out.with_suffix(".stats.json").write_text(json.dumps(stats, indent=1))


def grade(log, url, out):
    """The grader sees all the pages, and nothing of how a reply came about."""
    pages = "\n".join(path.read_text() for path in sorted((log.parent / "docs").glob("*.md")))
    choices = "\n".join(f"{letter}, {meaning}" for letter, meaning in GRADES.items())
    task = f"Grade a support bot's reply by these pages. Write one letter:\n{choices}\n{pages}"
    client = OpenAI(base_url=url, api_key="none", timeout=HOUR)

    def graded(row):
        case = f"Customer: {row['question']}\nReply: {' '.join(row['text'].split())}"
        messages = [{"role": "system", "content": task}, {"role": "user", "content": case}]
        reply = client.chat.completions.create(model="grader", messages=messages)
        return row | {"grade": reply.choices[0].message.content.strip()[0]}

    with ThreadPoolExecutor(100) as pool:
        rows = list(pool.map(graded, lines(out)))
    out.write_text("".join(json.dumps(row) + "\n" for row in rows))
    hits = [row for row in rows if row["cache"] in ("exact", "semantic")]
    print(len(rows), "replies:", dict(Counter(row["grade"] for row in rows)))
    print(len(hits), "hits:", dict(Counter(row["grade"] for row in hits)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("answer", "grade"))
    parser.add_argument("log", type=Path)
    parser.add_argument("url")
    parser.add_argument("out", type=Path)
    parser.add_argument("--price", type=float, default=0.1, help="the checker's, of the model's")
    args = parser.parse_args()
    if args.step == "answer":
        answer(args.log, args.url, args.out, args.price)
    else:
        grade(args.log, args.url, args.out)
