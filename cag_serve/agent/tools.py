"""The tools that a plan may call."""

import ast
import math
import operator
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from cag_serve.core.errors import StartError

LONGEST = 200  # characters of an expression

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}

ENTRY_POINTS = "cag_serve.tools"


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: str
    user: str | None


Run = Callable[[dict[str, Any], Caller], str | Awaitable[str]]


@dataclass(frozen=True, slots=True)
class Tool:
    """`run` may be a plain or an async function. Results are cached only where declared safe."""

    name: str
    description: str
    parameters: dict[str, Any]
    run: Run | None  # None for the search, which is built in
    version: str = "1"
    read_only: bool = False
    caller_independent: bool = False
    ttl: float | None = 300

    @property
    def cacheable(self) -> bool:
        return self.read_only and self.caller_independent


def closed_object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def one_text(name: str) -> dict[str, Any]:
    return closed_object({name: {"type": "string"}}, [name])


def calculate(arguments: dict[str, Any], caller: Caller) -> str:
    """In floats, so that no expression can take long."""
    expression = arguments["expression"].strip().replace("^", "**")
    if len(expression) > LONGEST:
        raise ValueError(f"the expression is longer than {LONGEST} characters")
    value = _value(ast.parse(expression, mode="eval").body)
    return f"{value:.15g}"  # the digits that a float gets right


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left), _value(right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand))
    raise ValueError("only numbers and + - * / // % ** are allowed")


_PURE: dict[str, Any] = {"read_only": True, "caller_independent": True, "ttl": None}
SEARCH = Tool("search", "Finds passages in the documents.", one_text("query"), None, **_PURE)
CALCULATOR = Tool("calculator", "Does arithmetic.", one_text("expression"), calculate, **_PURE)
BUILT_IN = {tool.name: tool for tool in (SEARCH, CALCULATOR)}


def added_tools(tools: Mapping[str, Tool]) -> list[Tool]:
    """The operator's own."""
    return [tool for name, tool in tools.items() if name not in BUILT_IN]


def load_tools(allowed: list[str]) -> dict[str, Tool]:
    built_in = {name: tool for name, tool in BUILT_IN.items() if name in allowed}
    return built_in | {name: _installed(name) for name in allowed if name not in BUILT_IN}


def _installed(name: str) -> Tool:
    installed = entry_points(group=ENTRY_POINTS)
    tool = installed[name].load() if name in installed.names else None
    if not isinstance(tool, Tool):
        problem = f"no Tool named {name!r} among the {ENTRY_POINTS} entry points"
        raise StartError(f"agent.tools: {problem}")
    return tool
