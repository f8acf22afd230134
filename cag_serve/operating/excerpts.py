"""As much of a request or an answer as is kept for an operator to read."""

from typing import Any

import orjson

from cag_serve.core.request import Request, text_of

LONGEST_TEXT = 4000  # characters
LARGEST_BODY = 8000  # bytes
TURNS_OF_A_LARGER = 4
LONGEST_TURN = 500


def clipped(text: str, longest: int = LONGEST_TEXT) -> str:
    """Keeps both ends, since a long message's question is at one of them."""
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]} […] {text[-longest // 2 :]}"


def excerpt_of(request: Request) -> dict[str, Any]:
    """The request as a chat completion's body, which names no end user."""
    cag = {
        "namespace": request.namespace,
        "collections": request.collections,
        "variables": request.variables or None,
        "question": request.marked_question,
    }
    body = {"model": request.model or "cag", "messages": request.messages, **request.options}
    if given := {name: value for name, value in cag.items() if value is not None}:
        body["cag"] = given
    if request.max_tokens:
        body["max_tokens"] = request.max_tokens
    if len(orjson.dumps(body)) <= LARGEST_BODY:
        return {"body": body, "whole": not request.raw}
    first, *rest = request.messages
    messages = [
        {"role": message["role"], "content": clipped(text_of(message), LONGEST_TURN)}
        for message in [first, *rest[-TURNS_OF_A_LARGER:]]
    ]
    return {"body": {"model": body["model"], "messages": messages}, "whole": False}


def readings(search: str) -> list[list[str]]:
    """To try in turn until one finds something: the phrase, and then its words in any order."""
    phrase = search.casefold()
    words = phrase.split()
    return [[phrase], words] if len(words) > 1 else [[phrase]]


def holds_all(text: str, words: list[str]) -> bool:
    """Of a search, whose `words` are in folded case."""
    folded = text.casefold()
    return all(word in folded for word in words)
