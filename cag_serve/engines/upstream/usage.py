"""What a call has used, from whichever API's report, or by estimate where there is none."""

import math
from contextlib import suppress

import orjson

from cag_serve.core.deltas import Usage
from cag_serve.core.request import Json, without
from cag_serve.settings.model import Prices

BYTES_A_TOKEN = 4  # for servers that report no usage
MOST_KEPT = 32 << 20  # bytes of a body, or of one event
_TOTALS = {"prompt_tokens", "completion_tokens", "total_tokens"}
_ANTHROPICS_CACHE = ("cache_read_input_tokens", "cache_creation_input_tokens")
TOKENS_AN_ATTACHMENT = 1600  # what a large image costs at Anthropic


def tokens_in(size: int) -> int:
    return math.ceil(size / BYTES_A_TOKEN)


def in_chats_words(reported: Json) -> Json:
    """Responses and Messages say `input` and `output`. Messages counts its prompt cache apart."""
    usage = {
        name.replace("input_", "prompt_").replace("output_", "completion_"): value
        for name, value in reported.items()
        if name not in _ANTHROPICS_CACHE
    }
    read, written = (reported.get(name) or 0 for name in _ANTHROPICS_CACHE)
    if read or written:
        usage["prompt_tokens"] = (usage.get("prompt_tokens") or 0) + read + written
        usage["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
    return usage


def priced(reported: Json, prices: Prices) -> Usage:
    prompt = reported.get("prompt_tokens") or 0
    listed = reported.get("completion_tokens") or 0
    # Gemini counts its thinking in the total alone.
    completion = max(listed, (reported.get("total_tokens") or 0) - prompt)
    of_completion = reported.get("completion_tokens_details") or {}
    thought = of_completion.get("reasoning_tokens") or of_completion.get("thinking_tokens")
    cached = (reported.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    details = without(reported, *_TOTALS)
    cost = prices.of(prompt, completion, cached)
    return Usage(prompt, completion, thought or completion - listed, details or None, cost)


class UsageWatcher:
    """Watches a reply that is passed through."""

    def __init__(self, sent_bytes: int, streamed: bool, prices: Prices) -> None:
        self._sent_bytes = sent_bytes
        self._streamed = streamed
        self._prices = prices
        self._unread = bytearray()
        self._reported: Json = {}
        self._unreported = 0  # deltas since the last report; a stream that is cut has some

    def watch(self, piece: bytes) -> None:
        if len(self._unread) < MOST_KEPT:
            self._unread += piece
        if self._streamed and b"\n" in piece:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._unreported += b'"delta"' in line
                    self._read(line.removeprefix(b"data:"))

    def usage(self) -> Usage:
        self._read(self._unread)
        reported = in_chats_words(self._reported)
        if reported.keys().isdisjoint(_TOTALS):
            reported = {"prompt_tokens": tokens_in(self._sent_bytes)}
        written = (reported.get("completion_tokens") or 0) + self._unreported
        return priced(reported | {"completion_tokens": written}, self._prices)

    def _read(self, data: bytearray) -> None:
        if b'"usage"' not in data:
            return
        with suppress(ValueError, AttributeError):
            given = orjson.loads(data)
            if usage := (given.get("response") or given.get("message") or given).get("usage"):
                self._reported |= {name: value for name, value in usage.items() if value}
                self._unreported = 0
