"""Any OpenAI-compatible server, with its fallbacks. The parts are in `upstream/`."""

import re
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace

from cag_serve.core.deltas import Delta
from cag_serve.core.request import Request
from cag_serve.engines.base import OnFailure, RawResponse, TextEngine
from cag_serve.engines.upstream.adapter import Adapter
from cag_serve.engines.upstream.failover import Failover
from cag_serve.settings.model import ModelSettings

SPARE_TOKENS = 8
ALTERNATIVES = 5  # logprobs for each token, which hosted servers all allow


class OpenAIEngine(TextEngine):
    def __init__(self, settings: ModelSettings, on_failure: OnFailure | None = None) -> None:
        super().__init__(settings.name or "")
        adapters = list(map(Adapter, settings.chain))
        self._connections = [adapter.connection for adapter in adapters]
        self._failover = Failover(adapters, on_failure)

    def generate(self, request: Request) -> AsyncGenerator[Delta, None]:
        if request.model == self.name:
            request = replace(request, model=None)
        return self._failover.generate(request)

    async def forward(
        self, method: str, route: str, query: str, body: bytes, headers: Mapping[str, str]
    ) -> RawResponse:
        """To the first upstream, once: such a call may change something there."""
        return await self._connections[0].forward(method, route, query, body, headers)

    def shorten(self, text: str, tokens: int, of: int) -> str:
        # The upstream's tokenizer is not known, so take the smaller of two estimates.
        pieces = re.findall(r"\s*\S+", text)
        by_words = "".join(pieces[: len(pieces) * tokens // of])
        by_characters = super().shorten(text, tokens, of)
        return min(by_words or by_characters, by_characters, key=len)

    def asking_for_letters(self, request: Request, alphabet: str, count: int) -> Request:
        cap = 4 * count + SPARE_TOKENS  # some models dress each letter, as in `**Y**, `
        return replace(request, options={"temperature": 0}, max_tokens=cap, logprobs=ALTERNATIVES)

    async def close(self) -> None:
        for connection in self._connections:
            await connection.close()
