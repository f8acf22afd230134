"""Has the model write questions: about a chunk, or in other words."""

from cag_serve.core.request import Request
from cag_serve.engines.base import Engine, complete
from cag_serve.knowledge.documents import Chunk
from cag_serve.text.words import sentences

MAX_TOKENS = 48

_ABOUT = "Write one short question that the text answers, in the text's language."
_EXAMPLE = (
    "Returns\nUnopened items can be sent back within 30 days.",
    "How long do I have to return an item?",
)


async def question_about(engine: Engine, chunk: Chunk) -> str:
    return await _one_line(engine, _ABOUT, chunk.passage, _EXAMPLE)


async def translated_and_back(engine: Engine, question: str) -> str:
    abroad = await _one_line(engine, "Translate the user's text into French.", question)
    return await _one_line(engine, "Translate the user's text into English.", abroad)


async def _one_line(engine: Engine, task: str, text: str, example: tuple[str, ...] = ()) -> str:
    turns = [{"role": role, "content": turn} for role, turn in zip(("user", "assistant"), example)]
    messages = [{"role": "system", "content": task}, *turns, {"role": "user", "content": text}]
    request = Request(messages, options={"stop": ["\n"]}, max_tokens=MAX_TOKENS, purpose="warm")
    choice, _ = await complete(engine, request)
    parts = sentences(choice.text)
    first_question = next((part for part in parts if part[-1] in "?？"), None)
    return first_question or " ".join(parts)
