"""Hits on the traffic that bots send: varying prompts, later turns and pasted context.

python -m benchmarks.traffic DATA [RUN...] [--seed 0]
500 streamed BANKING77 questions over 12 topics. The checker knows the topics, and nothing else.
"""

import argparse
import random
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.data import lines
from tests.harness import Server, Upstream, last_message, scripted

DATES = ("2027-01-04", "2027-01-05", "2027-01-06")
PROMPT = "You are the help desk of a bank. The customer is {name}. Today is {date}."
SYLLABLES = ("Ma Jo Li Sa Be Ka No Ti Ro El".split(), "rina nas lia muel rta".split())
NAMES = [first + last for first in SYLLABLES[0] for last in SYLLABLES[1]]


def turn(role, content):
    return {"role": role, "content": content}


def variables(row, number, chance, other):
    values = {"name": chance.choice(NAMES), "date": DATES[number * len(DATES) // 500]}
    return {"before": [turn("system", PROMPT.format(**values))], "cag": {"variables": values}}


def second_turn(row, number, chance, other):
    return {"before": [turn("user", other["text"]), turn("assistant", other["answers"][0])]}


def pasted_context(row, number, chance, other):
    context = f"Context:\n{row['title']}: {row['answers'][0]}\n\nQuestion: {row['text']}"
    return {"question": context, "cag": {"question": row["text"]}}


RUNS = {
    "plain": lambda *_: {},
    "variables": variables,
    "second-turn": second_turn,
    "context": pasted_context,
}


def banking_run(name, data, seed, server, upstream):
    chance = random.Random(seed)
    topics = {row["label"]: row for row in lines(data / "banking_answers.jsonl")}
    everything = [row | topics[row["label"]] for row in lines(data / "banking77.jsonl")]
    chosen = chance.sample(sorted(topics), 12)
    rows = chance.sample([row for row in everything if row["label"] in chosen], 500)
    by_text = {" ".join(row["text"].split()): row for row in rows}

    def row_of(question):
        return by_text[" ".join(question.rpartition("Question: ")[2].split())]

    def serves(question, text):
        return any(text.endswith(answer) for answer in row_of(question)["answers"])

    def answer(body):
        text = chance.choice(row_of(last_message(body))["answers"])
        customer = re.search(r"customer is (\w+)", body["messages"][0]["content"])
        return f"Hi {customer[1]}! {text}" if customer and chance.random() < 0.5 else text

    upstream.answer = answer
    upstream.check = lambda case: "".join(
        "NY"[serves(case["question"], a)] for a in case["answers"]
    )
    counts = Counter()
    for number, row in enumerate(rows):
        request = {"question": row["text"]} | RUNS[name](
            row, number, chance, chance.choice(everything)
        )
        asked = server.ask(**request, stream=True)
        if asked.cache in ("exact", "semantic"):
            counts["hits"] += 1
            greeted = re.match(r"Hi (\w+)!", asked.text)
            is_anothers = greeted and greeted[1] not in str(request["before"])
            counts["wrong"] += bool(is_anothers) or not serves(row["text"], asked.text)
    server.settle()
    saved = 1 - len(upstream.calls) / len(rows)
    print(
        f"{name}: hits {counts['hits'] / len(rows):.1%}, wrong {counts['wrong']}, generations saved {saved:.1%}"
    )


def conversations(data, server, upstream):
    """TREC CAsT, with a careless checker: it passes any answer to a question in the same words."""
    rows = lines(data / "cast2019.jsonl")
    written_after = defaultdict(set)

    def answer(body):
        text = f"Reply {len(upstream.calls)} about {last_message(body)}"
        written_after[text] = [m["content"] for m in body["messages"][:-1] if m["role"] == "user"]
        return text

    upstream.answer = answer
    upstream.check = lambda case: "".join(
        "NY"[answer.endswith(f"about {case['question']}")] for answer in case["answers"]
    )
    counts = Counter()
    for row in rows:
        before = [turn(role, text) for text in row["history"] for role in ("user", "assistant")]
        asked = server.ask(row["question"], before=before, stream=True)
        counts[asked.cache] += 1
        history = written_after[asked.text]
        if history != row["history"]:
            counts["another conversation's" if history else "written with no history"] += 1
    print(f"cast: {len(rows)} turns,", dict(counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="*", default=[*RUNS, "cast"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    checker = {"name": "checker", "qualify": False, "prices": {"input": 0.015, "output": 0.06}}
    for name in args.runs:
        with Upstream() as upstream, tempfile.TemporaryDirectory() as folder:
            upstream.counts_tokens = True
            with Server(scripted(upstream, data_dir=folder, checker=checker)) as server:
                if name == "cast":
                    conversations(args.data, server, upstream)
                else:
                    banking_run(name, args.data, args.seed, server, upstream)
                if args.verbose:
                    stats = server.call("GET", "/cag/stats")
                    print(
                        "  ", stats["miss_reasons"], stats["generations"], stats["checker"]["uses"]
                    )


if __name__ == "__main__":
    main()
