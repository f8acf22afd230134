"""A client's JSON schema, as a grammar for llguidance.

llguidance works out each mask as it goes, within limits of its own, so no schema takes long to
compile or holds much memory. Both decoders use it.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf

from cag_serve.core.errors import BadRequest, ModelFailed
from cag_serve.engines.schemas import Schema
from cag_serve.engines.vocabulary import Vocabulary

MAX_BYTES = 256 * 1024
MAX_OBJECTS = 2000  # the time to compile an object grows with the square of its properties
_STRICT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_LENIENT = _STRICT | {"lenient": True, "coerce_one_of": True}


@dataclass(frozen=True, slots=True)
class Grammar:
    schema: dict[str, Any]  # with llguidance's options in it
    matcher: llguidance.LLMatcher  # at its start
    unenforced: Schema | None  # for a schema with keywords that llguidance skips

    def require_fit(self, text: str, may_be_cut: bool) -> None:
        try:
            value = json.loads(text)
        except ValueError:  # llguidance ends the text where it reaches one of its limits
            if may_be_cut:
                return
            raise ModelFailed("The model's JSON broke off: the schema is too complex.") from None
        if self.unenforced and (fault := self.unenforced.fault_of(value)):
            raise ModelFailed(f"The model's JSON does not fit the schema at {fault}.")


class Grammars:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def compile(self, schema: dict[str, Any], param: str) -> Grammar:
        """Call it off the event loop. `param` names the request's field, for an error."""
        if len(json.dumps(schema)) > MAX_BYTES or _objects_in(schema) > MAX_OBJECTS:
            limits = f"{MAX_BYTES // 1024} KB and {MAX_OBJECTS} objects"
            raise BadRequest(f"A JSON schema may hold {limits}.", param=param)
        for options in (_STRICT, _LENIENT):
            guided = schema | {"x-guidance": options}
            try:
                grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(guided))
            except ValueError as error:
                problem = str(error)
                break
            matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
            if not (problem := matcher.get_error()):
                unenforced = Schema(schema, param) if options is _LENIENT else None
                return Grammar(guided, matcher, unenforced)
        raise BadRequest(f"Unusable JSON schema: {problem[:300]}", param=param)

    @cached_property
    def _tokenizer(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self._vocabulary.tokenizer)


def _objects_in(value: Any) -> int:
    """With `true` and `false`, which are schemas too."""
    count = 0
    waiting = [value]
    while waiting:
        value = waiting.pop()
        count += isinstance(value, dict | bool)
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
    return count
