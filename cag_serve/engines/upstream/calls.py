"""Numbers the pieces of streamed tool calls, since some servers give no index, or always 0."""

import secrets
from dataclasses import dataclass
from typing import Any

import orjson

from cag_serve.core.request import without


@dataclass(slots=True)
class _ToolCall:
    number: int
    id: str
    given_index: int | None
    name: str = ""
    arguments: str = ""

    @property
    def is_whole(self) -> bool:
        try:
            return isinstance(orjson.loads(self.arguments), dict)
        except ValueError:
            return False


class CallNumbers:
    """The tool calls of one choice."""

    def __init__(self) -> None:
        self._calls: list[_ToolCall] = []

    def __len__(self) -> int:
        return len(self._calls)

    def numbered(self, piece: dict[str, Any], is_whole: bool) -> dict[str, Any]:
        """The piece as OpenAI would send it: only a call's first has its id, type and name."""
        function = dict(piece.get("function") or {})
        if isinstance(function.get("arguments"), dict):
            function["arguments"] = orjson.dumps(function["arguments"]).decode()
        result = without(piece, "id", "type")
        call = None if is_whole else self._continued_by(piece, function)
        if call is None:
            id = piece.get("id") or f"call_{secrets.token_hex(12)}"
            call = _ToolCall(len(self._calls), id, piece.get("index"))
            self._calls.append(call)
            result |= {"id": id, "type": piece.get("type") or "function"}
        elif function.get("name") == call.name:
            del function["name"]
        call.name += function.get("name") or ""
        call.arguments += function.get("arguments") or ""
        if piece.get("function"):
            result["function"] = function
        return result | {"index": call.number}

    def _continued_by(self, piece: dict[str, Any], function: dict[str, Any]) -> _ToolCall | None:
        id = piece.get("id")
        index = piece.get("index")
        candidates = [call for call in self._calls if index in (None, call.given_index)]
        candidates = [call for call in candidates if call.id == id] or candidates
        if not candidates:
            return None
        call = candidates[-1]
        if not function.get("name") or not call.name:
            return call
        has_another_id = id and id != call.id
        has_other_arguments = function.get("arguments") and call.is_whole
        return None if has_another_id or has_other_arguments else call
