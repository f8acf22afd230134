"""What a trained verifier adds, on later traffic than it learned from.

python -m benchmarks.verifier DATA [--earlier 3000] [--later 3000]
BANKING77 in plain chat, with its labels as the checker. The verifier is trained as the server does it.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.data import banking
from cag_serve.settings import Settings
from cag_serve.training import unattended
from tests.harness import Server, Upstream, last_message, scripted

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--earlier", type=int, default=3000)
parser.add_argument("--later", type=int, default=3000)
args = parser.parse_args()
answers = {" ".join(row.question.split()): row.answer for row in banking(args.data)}
earlier = list(answers)[: args.earlier]
later = list(answers)[args.earlier :][: args.later]


def settings_for(folder):
    checker = {"name": "checker", "qualify": False}
    return scripted(upstream, data_dir=folder, checker=checker, cache={"train_after": None})


def ask_all(folder, questions):
    counts = Counter()
    with Server(settings_for(folder)) as server:
        for question in questions:
            reply = server.ask(question)
            kind = "checked" if reply.cag["checked"] else reply.cache
            counts[kind] += 1
            counts["wrong"] += reply.text != answers[question]
        server.settle()
    return dict(counts)


with Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
    upstream.answer = lambda body: answers[last_message(body)]
    upstream.check = lambda case: "".join(
        "NY"[answer == answers[case["question"]]] for answer in case["answers"]
    )
    plain, trained = Path(scratch, "plain"), Path(scratch, "trained")
    ask_all(plain, earlier)
    shutil.copytree(plain, trained)
    print("Without a verifier:", ask_all(plain, later), flush=True)
    print("The trained one is", unattended.main(Settings.from_args(settings_for(trained))))
    print("With it:", ask_all(trained, later))
