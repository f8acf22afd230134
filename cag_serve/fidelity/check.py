"""Lets through only the stored text, whatever a decoder writes."""

import difflib
import hashlib
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from cag_serve.core.deltas import Delta
from cag_serve.core.errors import OverBudget
from cag_serve.text.words import words

log = logging.getLogger(__name__)

# A decoder that has drifted is read on, for the review item, up to this many characters.
RUNAWAY_FACTOR = 2
RUNAWAY_MARGIN = 100


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


async def checked(
    deltas: AsyncGenerator[Delta, None],
    stored: str,
    index: int,
    on_drift: Callable[[dict[str, Any]], None],
) -> AsyncGenerator[Delta, None]:
    """Each piece is compared before it is sent; after a drift the rest comes from `stored`."""
    written = ""
    sent = 0
    failure = None
    longest = RUNAWAY_FACTOR * len(stored) + RUNAWAY_MARGIN
    try:
        async with aclosing(deltas):
            async for delta in deltas:
                faithful = sent == len(written) and stored.startswith(delta.text, sent)
                written += delta.text
                if faithful and delta.text:
                    sent = len(written)
                    yield Delta(delta.text, index, logprobs=delta.logprobs)
                if len(written) > longest:
                    break
    except OverBudget:  # hits go on, and the decoder has not drifted
        yield Delta(stored[sent:], index)
        return
    except Exception as error:
        failure = type(error).__name__
        log.warning("The decoder failed on a hit (%s); the stored text was sent", failure)
    if sha256(written) != sha256(stored):
        on_drift(_describe(stored, written) | {"failure": failure})
        yield Delta(stored[sent:], index)


def _describe(stored: str, written: str) -> dict[str, Any]:
    ours = set(words(stored))
    theirs = set(words(written))
    either = ours | theirs
    lines = difflib.unified_diff(
        stored.splitlines(), written.splitlines(), "stored", "decoded", lineterm=""
    )
    jaccard = len(ours & theirs) / len(either) if either else 1.0
    return {"answer": stored, "diff": "\n".join(lines), "jaccard": round(jaccard, 3)}
