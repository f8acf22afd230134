"""The cache as a LangChain `BaseCache`, in the caller's process and without Ray."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from cachetools import LRUCache
from langchain_core.caches import RETURN_VAL_TYPE, BaseCache

from cag_serve.cache.lookup import Lookup
from cag_serve.core.errors import StartError
from cag_serve.engines.base import AbsentEngine
from cag_serve.langchain.generations import deltas_of, generations_of, tools_called
from cag_serve.langchain.prompts import request_of
from cag_serve.service import Service
from cag_serve.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

MISSES_AWAITED = 1000


class CagCache(BaseCache):
    """Takes the server's settings as keywords: `CagCache(data_dir=".cag", cache={"ttl": 3600})`."""

    def __init__(self, tenant: str = "default", **settings: Any) -> None:
        checked = _checked(settings)
        self._tenant = tenant
        self._loop = asyncio.new_event_loop()
        self._missed: LRUCache[tuple[str, str], Lookup] = LRUCache(MISSES_AWAITED)
        threading.Thread(target=self._loop.run_forever, name="cag", daemon=True).start()
        self._service = self._submit(self._start(checked)).result()

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return self._submit(self._lookup(prompt, llm_string)).result()

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        self._submit(self._update(prompt, llm_string, return_val)).result()

    def clear(self, **kwargs: Any) -> None:
        self._submit(self._service.operator.erasure.erase(self._tenant, None)).result()

    async def alookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return await asyncio.wrap_future(self._submit(self._lookup(prompt, llm_string)))

    async def aupdate(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        await asyncio.wrap_future(self._submit(self._update(prompt, llm_string, return_val)))

    def close(self) -> None:
        if self._loop.is_running():
            self._submit(self._service.close()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self, settings: Settings) -> Service:
        settings.cache.refresh = False
        settings.cache.train_after = None  # its host has not asked for another process
        return await Service(settings, AbsentEngine("langchain")).start()

    async def _lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        lookup = await self._service.cache.find(request_of(prompt, llm_string, self._tenant))
        if not lookup.hit:
            self._missed[prompt, llm_string] = lookup
            return None
        is_exact = self._service.hits.use(lookup).cache == "exact"
        return generations_of(lookup.hit.answer, lookup.request.raw, is_exact)

    async def _update(self, prompt: str, llm_string: str, generations: RETURN_VAL_TYPE) -> None:
        service = self._service
        lookup = self._missed.pop((prompt, llm_string), None)
        lookup = lookup or service.finder.begin(request_of(prompt, llm_string, self._tenant))
        request = lookup.request
        if not (written := deltas_of(generations, request)):
            return
        if tools := tools_called(written):
            # LangChain shows its tools only inside `llm_string`, which is in the scope already.
            options = request.options | {"tools": tools}
            lookup = replace(lookup, request=replace(request, options=options))
        outcome = service.generator.outcome_for(lookup)
        if generated := await service.generator.finish(lookup, outcome, written, seconds=0.0):
            service.follow_ups.generated(generated)
        await service.store.execute()  # flushes, since a script may end at once


def _checked(given: dict[str, Any]) -> Settings:
    settings = Settings.from_args(given | {"knowledge": {"sources": []}})
    if given.get("checker") not in (None, False) and not settings.checker_model().name:
        raise StartError(
            "checker.name is missing: CagCache has no model of its own to check with. "
            'Give checker={"base_url": URL, "name": NAME}, or leave it out.'
        )
    if (given.get("knowledge") or {}).get("sources"):
        log.warning("CagCache reads no documents, so knowledge.sources has no effect")
    return settings
