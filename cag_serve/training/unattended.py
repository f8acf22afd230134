"""The server's own training run. Reads its settings from stdin, and prints how it went."""

import os
import pickle
import sys

from cag_serve.operating.erasure.learned import LearnedFrom
from cag_serve.settings import Settings
from cag_serve.training import BASE_MODELS, rows
from cag_serve.training.fit import Recipe
from cag_serve.training.train import train

LOWEST_PRIORITY = 19
MOST_ROWS = 2000  # the newest


def main(settings: Settings) -> str:
    learned_from = LearnedFrom.store(settings.database)
    examples = rows.from_cache(settings.database)[-MOST_ROWS:]
    recipe = Recipe(BASE_MODELS["english"], epochs=2)
    out = settings.trained_verifier
    report = train(examples, out, settings, recipe, only_if_better=True, learned_from=learned_from)
    return "better" if report["better"] else "no better"


if __name__ == "__main__":
    os.nice(LOWEST_PRIORITY)
    print(main(pickle.load(sys.stdin.buffer)))
