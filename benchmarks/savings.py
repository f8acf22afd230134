"""Generations saved and wrong hits over HTTP, with a checker that answers from the labels.

python -m benchmarks.savings DATA LOG... [--no-checker] [--false-no 0.1] [--false-yes 0.03]
"""

import argparse
import json
import math
import random
import tempfile
import time
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from huggingface_hub import hf_hub_download
from prometheus_client.parser import text_string_to_metric_families
from tokenizers import Tokenizer

from benchmarks.data import shuffled
from benchmarks.logs import LOGS
from tests.harness import SMALL_MODEL, RayServer, Server, Upstream, last_message, scripted

TOKENIZER = Tokenizer.from_file(hf_hub_download(SMALL_MODEL, "tokenizer.json"))
HITS = ("checked", "semantic", "exact")
PERIOD = 100  # requests
MAIN_PRICES = {"input": 0.15, "output": 0.6}


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("logs", nargs="+", choices=LOGS)
    parser.add_argument("--no-checker", action="store_true")
    parser.add_argument("--price", type=float, default=0.1, help="the checker's, of the model's")
    parser.add_argument("--false-no", type=float, default=0)
    parser.add_argument("--incomplete", type=float, default=0, help="good answers that get a P")
    parser.add_argument(
        "--lenient", type=int, default=0, help="for so many requests, all on the subject passes"
    )
    parser.add_argument("--false-yes", type=float, default=0)
    parser.add_argument(
        "--stubborn", action="store_true", help="its errors repeat when it is asked again"
    )
    parser.add_argument("--seed", type=int, help="shuffles the log")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--shadow", action="store_true")
    parser.add_argument("--no-documents", action="store_true")
    parser.add_argument("--without-ray", action="store_true", help="the server in this process")
    parser.add_argument("--verbose", action="store_true")
    return parser.parse_args()


def script(upstream, log, args):
    chance = random.Random(args.seed or 0)

    def answer(body):
        if "response_format" in body:
            return "{}"  # the planner's turn
        return log.row_of(last_message(body).rpartition("Question: ")[2])["answer"]

    def letter(case, text):
        question = case["question"]
        serves = log.serves(question, text)
        if case["body"]["model"] != "checker":  # the main model grades, and is right
            return "Y" if serves else "N"
        if upstream.is_lenient and log.shares_the_subject(question, text):
            return "Y"
        draw = (random.Random(question + text) if args.stubborn else chance).random()
        if not serves:
            return "Y" if draw < args.false_yes else "N"
        return "N" if draw < args.false_no else "P" if draw > 1 - args.incomplete else "Y"

    upstream.answer = answer
    upstream.is_lenient = False
    upstream.check = lambda case: "".join(letter(case, text) for text in case["answers"])
    upstream.counts_tokens = True
    upstream.count_tokens = count_tokens


def count_tokens(text):
    return len(TOKENIZER.encode(text).ids)


def settings_for(upstream, log, args):
    prices = {name: args.price * price for name, price in MAIN_PRICES.items()}
    has_documents = log.documents and not args.no_documents
    return scripted(
        upstream,
        checker=not args.no_checker and {"name": "checker", "qualify": False, "prices": prices},
        knowledge={"sources": [str(log.documents)] if has_documents else []},
        cache={"shadow": args.shadow},
    )


def ask_all(server, upstream, log, args):
    counts = Counter()
    rows = log.rows if args.seed is None else shuffled(log.rows, args.seed)
    rows = rows[: args.limit]
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        for row in rows:
            upstream.is_lenient = counts["requests"] < args.lenient
            body = {"messages": [{"role": "user", "content": row["question"]}]}
            connection.request("POST", "/v1/chat/completions", json.dumps(body))
            reply = json.load(connection.getresponse())
            cag, text = reply["cag"], reply["choices"][0]["message"]["content"]
            kind = "checked" if cag["checked"] and cag["cache"] != "partial" else cag["cache"]
            period = counts["requests"] // PERIOD
            counts["late hits"] += kind in HITS and 2 * counts["requests"] >= len(rows)
            counts["hits", period] += kind in HITS
            counts[kind] += 1
            counts["requests"] += 1
            counts["refused"] += not cag["answered"] and kind == "miss"
            if kind in HITS and cag["answered"]:
                if not log.serves(row["question"], text):
                    counts["wrong"] += 1
                    counts["wrong", period] += 1
                    if args.verbose:
                        print(
                            f"  {counts['requests']} {kind} {cag['confidence']}",
                            row["question"],
                            "<-",
                            log.written.get(text, [row])[0]["question"],
                        )
    return counts


def run(name, args, scratch):
    log = LOGS[name](args.data, scratch)
    with Upstream() as upstream:
        script(upstream, log, args)
        settings = settings_for(upstream, log, args)
        in_process = settings | {"data_dir": scratch}
        with Server(in_process) if args.without_ray else RayServer(settings, scratch) as server:
            began = time.monotonic()
            counts = ask_all(server, upstream, log, args)
            seconds = time.monotonic() - began
            time.sleep(1)  # for the last audits
            counts["words"] = sum(
                len(m["content"].split()) for c in upstream.checks for m in c["body"]["messages"]
            )
            stats = server.call("GET", "/cag/stats")
            metrics = server.call("GET", "/metrics")
    report(name, counts, stats, money_spent(metrics), seconds)
    if args.lenient:
        periods = range(math.ceil(counts["requests"] / PERIOD))
        for kind in ("hits", "wrong"):
            print(f"   {kind} in each {PERIOD}:", *(counts[kind, period] for period in periods))
    if args.verbose:
        learned = stats["error"]["tenants"]["default"]
        print("  ", {name: value for name, value in learned.items() if name != "measured_by"})
        print(
            "  ",
            stats["miss_reasons"],
            stats["not_stored"],
            stats["checker"]["uses"],
            stats["shadow"],
        )


def money_spent(metrics):
    families = text_string_to_metric_families(metrics)
    [spent] = (family for family in families if family.name == "cag_money_spent")
    return {sample.labels["purpose"]: sample.value for sample in spent.samples}


def report(name, counts, stats, spent, seconds):
    requests = counts["requests"]
    free = counts["semantic"] + counts["exact"]
    hits = free + counts["checked"]
    saved = 1 - sum(stats["generations"].values()) / requests
    uncached = stats["saved"]["money"] + sum(spent.values())
    low, high = stats["error"]["interval"]
    print(
        f"{name}: saved {saved:.1%}, hits {hits / requests:.1%}, free {free / requests:.1%},"
        f" hits in the second half {2 * counts['late hits'] / requests:.1%},"
        f" partial {counts['partial'] / requests:.1%},"
        f" wrong {counts['wrong']} = {counts['wrong'] / max(hits, 1):.2%}"
        f" (reported {low:.1%} to {high:.1%}), {stats['checker']['checks']} checks"
        f" = {spent.get('check', 0) / uncached:.1%} of the uncached cost,"
        f" {counts['words'] / requests:.0f} words read a request,"
        f" money saved {stats['saved']['money'] / uncached:.1%},"
        f" {counts['refused']} unanswered, {requests / seconds:.0f} requests/s",
        flush=True,
    )


if __name__ == "__main__":
    given = arguments()
    for each in given.logs:
        with tempfile.TemporaryDirectory() as folder:
            run(each, given, Path(folder))
