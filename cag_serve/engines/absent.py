"""For a cache whose answers come from elsewhere: a LangChain model, or a log."""

from collections.abc import AsyncGenerator

from cag_serve.core.deltas import Delta
from cag_serve.core.errors import ModelFailed
from cag_serve.core.request import Request


class TextEngine:
    """All of an engine but `generate`, for one that has no model behind it."""

    is_local = False

    def __init__(self, name: str) -> None:
        self.name = name

    def shorten(self, text: str, tokens: int, of: int) -> str:
        return text[: len(text) * tokens // of]

    def asking_for_letters(self, request: Request, alphabet: str, count: int) -> Request:
        return request

    def is_dead(self) -> bool:
        return False

    async def close(self) -> None:
        return


class AbsentEngine(TextEngine):
    """Only the cache's caller can generate."""

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        raise ModelFailed("This cache has no model to generate with.")
