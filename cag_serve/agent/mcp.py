"""Tools from MCP servers."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from cag_serve.agent.tools import Caller, Tool
from cag_serve.core.errors import StartError
from cag_serve.core.ids import digest_of
from cag_serve.core.tasks import Tasks
from cag_serve.settings.agent import McpServer

log = logging.getLogger(__name__)


class McpConnection:
    """To one server. It is tested before each call, since a call is never sent twice."""

    def __init__(self, name: str, server: McpServer, tasks: Tasks) -> None:
        self._name = name
        self._server = server
        self._tasks = tasks
        self._client: Client | None = None
        self._holding: asyncio.Task[None] | None = None
        self._testing: asyncio.Task[Client | Exception] | None = None

    async def tools(self) -> list[types.Tool]:
        client = await self._working_client()
        async with asyncio.timeout(self._server.timeout):
            page = await client.list_tools()
            offered = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                offered += page.tools
        return offered

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        client = await self._working_client()
        return await client.call_tool(tool, arguments)

    async def _working_client(self) -> Client:
        """Callers share one test, which goes on if they give up."""
        if self._testing is None or self._testing.done():
            self._testing = self._tasks.spawn(self._test_or_open())
        outcome = await asyncio.shield(self._testing)
        if isinstance(outcome, Exception):
            raise ConnectionError(f"cannot connect: {_cause_of(outcome)}")
        return outcome

    async def _test_or_open(self) -> Client | Exception:
        if self._client:
            with suppress(Exception):  # the SDK's transports fail in many ways
                await self._client.list_tools()
                return self._client
            log.warning("The MCP server %s does not answer; connecting again", self._name)
        self._client = None
        if self._holding:
            self._holding.cancel()
            await asyncio.wait([self._holding])
        opened: asyncio.Future[Client | Exception] = asyncio.get_running_loop().create_future()
        self._holding = self._tasks.spawn(self._hold(opened))
        outcome = await opened
        if isinstance(outcome, Client):
            self._client = outcome
        return outcome

    async def _hold(self, opened: "asyncio.Future[Client | Exception]") -> None:
        """The connection lives in a task of its own, as the SDK's cancel scopes require."""
        try:
            async with _client_of(self._server) as client:
                opened.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            if not opened.done():
                opened.set_result(error)


async def connect(name: str, server: McpServer, tasks: Tasks) -> dict[str, Tool]:
    connection = McpConnection(name, server, tasks)
    try:
        offered = {tool.name: tool for tool in await connection.tools()}
    except Exception as error:
        raise StartError(f"agent.mcp.{name}: {_cause_of(error)}") from None
    if missing := [wanted for wanted in server.tools if wanted not in offered]:
        raise StartError(f"agent.mcp.{name}.tools: the server has no tool {missing[0]!r}")
    tools = [_tool(name, server, connection, offered[wanted]) for wanted in server.tools]
    return {tool.name: tool for tool in tools}


@asynccontextmanager
async def _client_of(server: McpServer) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        address: Any
        if server.command:
            program, *arguments = server.command
            address = StdioServerParameters(command=program, args=arguments, env=server.all_env())
        else:
            # The client's own timeout bounds each request, and a stream may stay silent for long.
            limits = httpx2.Timeout(server.timeout, read=None)
            http = httpx2.AsyncClient(headers=server.all_headers(), timeout=limits)
            await stack.enter_async_context(http)
            address = streamable_http_client(server.url or "", http_client=http)
        client = Client(address, read_timeout_seconds=server.timeout, cache=None)
        yield await stack.enter_async_context(client)


def _cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _tool(name: str, server: McpServer, connection: McpConnection, offered: types.Tool) -> Tool:
    async def run(arguments: dict[str, Any], caller: Caller) -> str:
        result = await connection.call(offered.name, arguments)
        if result.is_error:
            raise RuntimeError(_text_of(result))
        return _text_of(result)

    cacheable = offered.name in server.cacheable  # the operator's word, not the server's hint
    return Tool(
        name=f"{name}.{offered.name}",
        description=offered.description or offered.name,
        parameters=offered.input_schema,
        run=run,
        version=digest_of([offered.description, offered.input_schema]),
        read_only=cacheable,
        caller_independent=cacheable,
        ttl=server.ttl,
    )


def _text_of(result: types.CallToolResult) -> str:
    parts = [part.resource if part.type == "resource" else part for part in result.content]
    text = "\n".join(part.text for part in parts if hasattr(part, "text"))
    if text.strip() or result.structured_content is None:
        return text
    return json.dumps(result.structured_content, ensure_ascii=False)
