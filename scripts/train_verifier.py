"""Fine-tunes the verifier. docs/matching.md describes the rows and the recipe."""

import asyncio
import random
from pathlib import Path
from typing import Annotated

from typer import Option

from cag_serve.cli import Commands, Config, settings_from
from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.training import BASE_MODELS

ENOUGH_ROWS = 200

app = Commands()


@app.command()
def main(
    data: Annotated[
        Path | None, Option(help="Rows of question, answer, cached_question, label.")
    ] = None,
    from_cache: Annotated[
        Path | None, Option(help="A server's data_dir to take rows from.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Without it, the server's own, if it is better.")
    ] = None,
    config: Config = None,
    multilingual: Annotated[bool, Option("--multilingual")] = False,
    base: Annotated[str | None, Option(help="Another model to start from.")] = None,
    augment: Annotated[int, Option(min=0, help="How many questions to back-translate.")] = 0,
    epochs: Annotated[int, Option(min=1)] = 3,
    batch: Annotated[int, Option(min=2)] = 32,
    rate: Annotated[float, Option(min=0)] = 1e-4,
    seed: int = 0,
) -> None:
    """With neither --data nor --from-cache, trains on the configured cache and documents."""
    extras.require("training", "Training")
    from cag_serve.operating.erasure.learned import LearnedFrom
    from cag_serve.training import rows

    settings = settings_from(config)
    examples = rows.from_file(data) if data else []
    if from_cache:
        settings.data_dir = from_cache
        if not (settings.database_url or (from_cache / "cag.db").exists()):
            raise StartError(f"{from_cache} holds no cag.db")
    learned_from = None
    if from_cache or not data:
        learned_from = LearnedFrom.store(settings.database)
        examples += rows.from_cache(settings.database)

    from cag_serve.training.fit import Recipe
    from cag_serve.training.train import train
    from cag_serve.training.writing import from_documents

    if not (data or from_cache) and (lacking := ENOUGH_ROWS - sum(e.fits for e in examples)) > 0:
        examples += asyncio.run(from_documents(settings, lacking, random.Random(seed)))
    base = base or BASE_MODELS["multilingual" if multilingual else "english"]
    recipe = Recipe(base, batch, rate, epochs, seed)
    folder = out or settings.trained_verifier
    report = train(examples, folder, settings, recipe, augment, out is None, learned_from)

    print(
        f"Trained on {report['rows']} rows."
        f" On {report['held_out']} held-out pairs, half of them hard negatives:"
    )
    for name, figures in (("new verifier", report["new"]), ("verifier in use", report["in_use"])):
        print(
            f"  {name:16}{figures['accuracy']:7.1%} right, {figures['milliseconds']:.1f} ms a pair"
        )
    if not report["better"]:
        print("The new verifier is worse than the one in use, or no better. Keep the one in use.")
    if out:
        print(f"Saved in {folder}. To use it, set cache.verifier: {folder}")
    elif report["better"]:
        print(f"Saved in {folder}. The server takes it up by itself.")


if __name__ == "__main__":
    app()
