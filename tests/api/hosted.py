"""An upstream with any routes, and replies in the shapes of the hosted APIs."""

import json
from dataclasses import dataclass

from aiohttp import web

from tests.engines.upstream.replies import error, events
from tests.harness import InThread, Server

KEYS = [{"key": "ka", "tenant": "a"}, {"key": "root", "admin": True}]
ANTHROPIC_USAGE = {"input_tokens": 5, "cache_read_input_tokens": 900, "output_tokens": 7}


@dataclass
class Seen:
    method: str
    path: str
    text: str
    headers: dict

    @property
    def body(self):
        return json.loads(self.text)


class Hosted(InThread):
    """`routes` maps a path below /v1/, or "*", to a function from the request to a reply."""

    def __init__(self):
        self.seen, self.routes = [], {}

    def reset(self, routes):
        self.seen.clear()
        self.routes = routes

    async def main(self):
        app = web.Application()
        app.router.add_route("*", "/v1/{route:.*}", self.handle)
        await self.listen(app)

    async def handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.seen.append(Seen(request.method, request.path_qs, await request.text(), headers))
        reply = self.routes.get(request.match_info["route"]) or self.routes.get("*")
        given = reply(self.seen[-1]) if reply else error("No such route.", 404)
        return given if isinstance(given, web.Response) else web.json_response(given)


def server_before(hosted, folder, limits=None, **model):
    base = {"base_url": f"http://127.0.0.1:{hosted.port}/v1", "name": "m"}
    args = {"data_dir": folder, "knowledge": {"sources": []}, "checker": False}
    keys = [*KEYS, *({"key": tenant, "tenant": tenant} for tenant in limits or {})]
    return Server(args | {"model": base | model, "auth": {"keys": keys, "limits": limits or {}}})


def message(blocks, stream, stop_reason="end_turn", stop_sequence=None):
    """One of Anthropic's, whole or as its events."""
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test"}
    ending = {"stop_reason": stop_reason, "stop_sequence": stop_sequence}
    if not stream:
        return head | ending | {"content": blocks, "usage": ANTHROPIC_USAGE}
    start = head | {"content": [], "usage": ANTHROPIC_USAGE | {"output_tokens": 1}}
    given = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        empty, deltas = _in_pieces(block)
        given.append({"type": "content_block_start", "index": index, "content_block": empty})
        given += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        given.append({"type": "content_block_stop", "index": index})
    given.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 7}})
    return named_events(*given, {"type": "message_stop"})


def named_events(*given):
    return events(*(f"event: {each['type']}\ndata: {json.dumps(each)}" for each in given))


def _in_pieces(block):
    def halves(kind, field, text):
        return [{"type": kind, field: part} for part in (text[:2], text[2:])]

    if block["type"] == "text":
        return block | {"text": ""}, halves("text_delta", "text", block["text"])
    if block["type"] == "tool_use":
        text = json.dumps(block["input"]) if block["input"] else ""
        return block | {"input": {}}, halves("input_json_delta", "partial_json", text)
    if block["type"] == "thinking":
        signed = {"type": "signature_delta", "signature": block["signature"]}
        thought = halves("thinking_delta", "thinking", block["thinking"])
        return block | {"thinking": "", "signature": ""}, [*thought, signed]
    return block, []
