"""The decoding modes, as far as OpenAI's API can express them, and the prompt that they share."""

import json
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

from tokenizers import Tokenizer

from cag_serve.core import extras
from cag_serve.core.deltas import Delta
from cag_serve.core.request import Request
from cag_serve.engines.base import Engine, OwnCall, complete
from cag_serve.engines.schemas import json_format

MAX_BIAS_ENTRIES = 300  # within what hosted servers accept
TEMPERATURE = 0.1
SPARE_TOKENS = 16  # the upstream may spell the text in more tokens than its tokenizer does
SPARE_JSON_TOKENS = 32
END = "<CACHE_END>"
_EXAMPLES = ("The battery holds 4422 mAh.", "1. Open Settings\n2. Choose “账户”")


def repeating(text: str, request: Request, **fields: Any) -> Request:
    messages = [{"role": "system", "content": "Repeat the user's text exactly."}]
    for example in _EXAMPLES:
        messages += [{"role": role, "content": example + END} for role in ("user", "assistant")]
    messages.append({"role": "user", "content": text + END})
    return OwnCall(messages, tenant=request.tenant, model=request.model, **fields)


@cache
def tokenizer_of(name: str) -> Tokenizer:
    extras.require("local", "model.tokenizer")
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name).backend_tokenizer


def biased(
    engine: Engine, text: str, request: Request, strength: float, tokenizer: str | None
) -> AsyncGenerator[Delta, None]:
    """The API has flat bias only, and that needs the upstream's token ids."""
    options: dict[str, Any] = {"temperature": TEMPERATURE, "stop": [END]}
    cap = len((text + END).encode())
    if tokenizer:
        ids = tokenizer_of(tokenizer).encode(text + END, add_special_tokens=False).ids
        distinct = list(dict.fromkeys(ids))
        options["logit_bias"] = {str(id): strength for id in distinct[:MAX_BIAS_ENTRIES]}
        cap = len(ids) + SPARE_TOKENS
    asking = repeating(text, request, options=options, max_tokens=cap, stream=request.stream)
    return engine.generate(asking)


async def constrained(engine: Engine, text: str, request: Request) -> AsyncGenerator[Delta, None]:
    """A schema with one possible value is the constraint that compatible servers share."""
    schema = {
        "type": "object",
        "properties": {"text": {"type": "string", "enum": [text]}},
        "required": ["text"],
        "additionalProperties": False,
    }
    options = {"response_format": json_format(schema)}
    cap = len(json.dumps(text)) + SPARE_JSON_TOKENS
    asking = repeating(text, request, options=options, max_tokens=cap)
    choice, usage = await complete(engine, asking)
    try:
        written = str(json.loads(choice.text)["text"])
    except (ValueError, LookupError, TypeError):
        written = choice.text
    yield Delta(written, usage=usage)
