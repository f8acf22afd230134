"""From rows to a verifier's folder, with a report against the verifier in use."""

import asyncio
import json
import random
import shutil
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

from cag_serve.core.errors import StartError
from cag_serve.encoders import models
from cag_serve.encoders.export import export
from cag_serve.encoders.onnx import FACTS_FILE, OnnxEncoder
from cag_serve.encoders.verifier import TrainedVerifier, Verifier, as_pair
from cag_serve.operating.erasure.learned import LearnedFrom
from cag_serve.settings import Settings
from cag_serve.training.fit import FineTuning, Pair, Recipe, Text
from cag_serve.training.pairs import Contrast, Miner, split
from cag_serve.training.rows import Example
from cag_serve.training.writing import back_translations

MIN_POSITIVES = 50
TENANT = ""  # training is a process of its own, whose memories no request shares


def train(
    examples: list[Example],
    out: Path,
    settings: Settings,
    recipe: Recipe,
    augment: int = 0,
    only_if_better: bool = False,
    learned_from: LearnedFrom | None = None,
) -> dict[str, Any]:
    positives = [example for example in examples if example.fits]
    if len(positives) < MIN_POSITIVES or len({example.topic for example in positives}) < 2:
        raise StartError(
            f"training needs {MIN_POSITIVES} fitting rows and two answers; there are {len(positives)} rows"
        )
    if out.exists() and not (out / FACTS_FILE).exists() and (out.is_file() or any(out.iterdir())):
        raise StartError(f"{out} holds something other than a verifier; choose another --out")
    chance = random.Random(recipe.seed)
    embedder = models.load_embedder(settings)
    vector = cache(partial(embedder.vector, tenant=TENANT))
    parts = split(examples, vector, chance, by_time=learned_from is not None)
    miner = Miner(parts["train"], vector, chance)
    tune = miner.held_out(parts["tune"])
    test = miner.held_out(parts["test"])
    if not tune or not test:
        raise StartError("too few different questions to hold any out")
    rows = parts["train"]
    if augment:
        fitting = [example for example in rows if example.fits]
        chosen = chance.sample(fitting, k=min(augment, len(fitting)))
        rows = rows + asyncio.run(back_translations(settings, chosen, embedder))

    fit = FineTuning(recipe)
    fit.train(lambda: _texts(miner.for_an_epoch(rows)), _texts(tune))
    unfinished = out.with_name(f".{out.name}.part")
    shutil.rmtree(unfinished, ignore_errors=True)
    fit.save(unfinished)
    export(str(unfinished), "classifier", unfinished)

    new = _measure(TrainedVerifier(OnnxEncoder(unfinished)), test)
    old = _measure(models.load_verifier(settings, models.load_entailment(settings)), test)
    report = {"rows": len(rows), "held_out": 2 * len(test), "new": new, "in_use": old}
    report |= {"better": new["accuracy"] > old["accuracy"]}
    (unfinished / "report.json").write_text(json.dumps(report, indent=2))
    (learned_from or LearnedFrom()).write(unfinished)
    if report["better"] or not only_if_better:
        shutil.rmtree(out, ignore_errors=True)
        unfinished.rename(out)
    else:
        shutil.rmtree(unfinished)
    return report


def _texts(pairs: list[Contrast]) -> list[Pair]:
    return [(_text(positive), _text(negative)) for positive, negative in pairs]


def _text(example: Example) -> Text:
    return Text(*as_pair(example.question, example.cached_question, example.answer), example.topic)


def _measure(verifier: Verifier, pairs: list[Contrast]) -> dict[str, float]:
    began = time.perf_counter()
    examples = [example for pair in pairs for example in pair]
    right = sum(
        (verifier.fits(e.question, e.cached_question, e.answer, TENANT) >= 0.5) == e.fits
        for e in examples
    )
    return {
        "accuracy": right / len(examples),
        "milliseconds": 1000 * (time.perf_counter() - began) / len(examples),
    }
