"""The public data sets that the benchmarks read, from the folder given on the command line."""

import json
import random
from pathlib import Path

from cag_serve.commands.logs import Row, read_log


def lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def shuffled(rows, seed=0):
    return random.Random(seed).sample(rows, len(rows))


def banking(data, varied=False, seed=0):
    """BANKING77 in random order, with one answer a label or one of its three wordings."""
    answers = {row["label"]: row["answers"] for row in lines(data / "banking_answers.jsonl")}
    draw = random.Random(seed).choice if varied else lambda texts: texts[0]
    rows = shuffled(read_log(data / "banking77.jsonl"), seed)
    return [Row(row.question, draw(answers[row.label]), row.label) for row in rows]


def write_documents(rows, folder):
    folder.mkdir(parents=True, exist_ok=True)
    names = {}
    for number, row in enumerate(rows):
        names[f"{number}.md"] = row["id"]
        (folder / f"{number}.md").write_text(f"# {row['title']}\n\n{row['text']}", encoding="utf-8")
    return names
