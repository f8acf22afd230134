"""Rows that the configured model writes: questions about the documents, and back-translations."""

import random
from dataclasses import replace

from rich.progress import track

from cag_serve.agent.questions import question_about, translated_and_back
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.loading import load_engine
from cag_serve.knowledge.files import SourceFiles
from cag_serve.settings import Settings
from cag_serve.text.words import sentences
from cag_serve.training.rows import Example

SHORTEST = 40  # characters of a sentence that is worth a question
SAME_MEANING = 0.8  # cosine; a small model's translation often wanders off


async def from_documents(settings: Settings, wanted: int, chance: random.Random) -> list[Example]:
    """A question for each of `wanted` sentences, with its chunk's text from there as the answer."""
    files = SourceFiles(settings)
    read = (files.read(id, file) for id, file in files.list().items())
    chunks = [chunk for file in read for part in (file, *file.members) for chunk in part.chunks]
    places = [
        (chunk, text) for chunk in chunks for text in sentences(chunk.text) if len(text) > SHORTEST
    ]
    if not places:
        return []
    engine = load_engine(settings.model)
    examples = []
    for chunk, text in track(chance.sample(places, min(wanted, len(places))), "Writing questions"):
        if question := await question_about(engine, replace(chunk, text=text)):
            examples.append(Example(question, chunk.text[chunk.text.index(text) :], group=chunk.id))
    await engine.close()
    return examples


async def back_translations(
    settings: Settings, examples: list[Example], embedder: Embedder
) -> list[Example]:
    engine = load_engine(settings.model)
    added = []
    for example in track(examples, "Back-translating"):
        question = await translated_and_back(engine, example.question)
        new, old = embedder.embed([question, example.question])
        if question != example.question and new @ old >= SAME_MEANING:
            added.append(replace(example, question=question))
    await engine.close()
    return added
