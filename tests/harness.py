"""A scripted OpenAI-compatible upstream, and the product on a real socket."""

import asyncio
import hashlib
import inspect
import json
import os
import re
import signal
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import openai
import psutil
import uvicorn
import yaml
from aiohttp import web
from threadpoolctl import threadpool_limits

from cag_serve.api.server import create_app
from cag_serve.commands.run import config_for, free_port
from cag_serve.core.request import text_of
from cag_serve.service import Service
from cag_serve.settings import Settings

ROOT = Path(__file__).parents[1]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_FIELDS = {"sure": {"type": "boolean"}, "answer": {"type": "string"}}
_SCHEMA = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS)}
SURE_ANSWER = {"type": "json_schema", "json_schema": {"name": "s", "schema": _SCHEMA}}


def until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return result


class InThread:
    """Runs `self.main()` on an event loop of its own."""

    def start(self):
        self.ready, self.failure = threading.Event(), None
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()
        self.ready.wait()
        if self.failure:
            raise self.failure
        return self

    def _run(self):
        async def main():
            self.loop, self.stopping = asyncio.get_running_loop(), asyncio.Event()
            await self.main()

        try:
            asyncio.run(main())
        except Exception as error:
            self.failure = error
        self.ready.set()

    async def listen(self, app, **options):
        runner = web.AppRunner(app, access_log=None, **options)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        [(_, self.port)] = runner.addresses
        self.ready.set()
        await self.stopping.wait()
        await runner.cleanup()

    def stop(self):
        if self.thread.is_alive():
            self.loop.call_soon_threadsafe(self.stopping.set)
            self.thread.join()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Upstream(InThread):
    """`answer(body)` gives text, a message, or a response. Clear `open` to hold replies back.

    `check(case)` does the same for the checker, which by default gives no verdict.
    """

    def __init__(self):
        self.calls, self.disconnects, self.open = [], 0, threading.Event()
        self.open.set()
        self.checks, self.purposes, self.check = [], [], lambda case: "No idea."
        self.headers, self.counts_tokens = {}, False
        self.pause = 0  # seconds between pieces
        self.finish, self.cut, self.answer = "stop", False, self.distinct

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @staticmethod
    def distinct(body):
        asked = {name: value for name, value in body.items() if "stream" not in name}
        return f"The reference is r{hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:12]}9 here."

    @staticmethod
    def quote(body):
        found = re.search(r"\n\[1\] .*\n(.*)", last_message(body))
        return found[1] if found else "Hello."

    def passes(self, serves):
        """A checker that goes by the question that each of the `distinct` answers was written for."""

        def check(case):
            asked_for = {self.distinct(body): last_message(body) for body in self.calls}
            return "".join("NY"[serves(case["question"], asked_for[a])] for a in case["answers"])

        return check

    async def main(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_post("/v1/{route:.*}", self.handle)
        await self.listen(app, handler_cancellation=True, shutdown_timeout=0.1)

    async def held(self):
        try:
            await asyncio.sleep(self.pause)
            while not self.open.is_set():
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.disconnects += 1
            raise

    @staticmethod
    def count_tokens(text):
        return len(text) // 4 + 1

    def usage_of(self, body, written):
        read = sum(self.count_tokens(text_of(message)) + 4 for message in body["messages"])
        return {"prompt_tokens": read, "completion_tokens": self.count_tokens(written)}

    async def handle_check(self, body):
        self.checks.append(json.loads(last_message(body)) | {"body": body})
        reply = self.check(self.checks[-1])
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, web.Response):
            return reply
        choice = reply if isinstance(reply, dict) else {"message": {"content": reply}}
        usage = {"prompt_tokens": 10, "completion_tokens": 1}
        if self.counts_tokens:
            usage = self.usage_of(body, choice["message"]["content"])
        return web.json_response({"choices": [{"finish_reason": "stop"} | choice], "usage": usage})

    async def handle(self, request):
        if not request.path.endswith("/completions"):
            return web.json_response({"error": {"message": "No such route."}}, status=404)
        body = await request.json()
        self.purposes.append(request.headers.get("X-Cag-Purpose"))
        if self.purposes[-1] == "check":
            return await self.handle_check(body)
        self.calls.append(body)
        reply = self.answer(body)
        if isinstance(reply, web.Response):
            return reply
        message = {"role": "assistant"} | (reply if isinstance(reply, dict) else {"content": reply})
        pieces = re.findall(r"\s*\S+|\s+", message.get("content") or "")
        finish = "tool_calls" if "tool_calls" in message else self.finish
        usage = {"prompt_tokens": 10, "completion_tokens": len(pieces)}
        if self.counts_tokens:
            usage = self.usage_of(body, message.get("content") or "")

        def choice(field, message, finish):
            content = {"text": message.get("content", "")} if "prompt" in body else {field: message}
            return {"choices": [{"index": 0, "finish_reason": finish, **content}]}

        if not body.get("stream"):
            await self.held()
            return web.json_response(
                choice("message", message, finish) | {"usage": usage}, headers=self.headers
            )
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"} | self.headers)
        await response.prepare(request)
        chunks = [choice("delta", {"content": piece}, None) for piece in pieces]
        rest = {name: value for name, value in message.items() if name != "content"}
        ending = (
            [] if self.cut else [choice("delta", rest, finish), {"choices": [], "usage": usage}]
        )
        for chunk in chunks + ending:
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
            await self.held()
        return response


def last_message(body):
    return body["prompt"] if "prompt" in body else text_of(body["messages"][-1])


@dataclass
class Asked:
    text: str
    cag: dict
    id: str
    finish: str
    usage: object

    @property
    def cache(self):
        return self.cag["cache"]

    @property
    def sources(self):
        return [source["id"] for source in self.cag["sources"]]


class Calls:
    """What a user does with a server on `self.port`."""

    key = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def client(self):
        if not hasattr(self, "_client"):
            self._client = self.new_client(_strict_response_validation=True)
        return self._client

    def new_client(self, **options):
        # It speaks plain HTTP, and loading the certificates takes longer than most tests.
        options["http_client"] = openai.DefaultHttpxClient(verify=NO_CERTIFICATES)
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0, **options)

    def ask(self, question, *, before=(), stream=False, control=None, key=None, cag=None, **fields):
        messages = [*before, {"role": "user", "content": question}] if question else list(before)
        headers = {
            "Cache-Control": control,
            "Authorization": (key or self.key) and f"Bearer {key or self.key}",
        }
        reply = self.client.chat.completions.create(
            **{"model": "cag", "messages": messages} | fields,
            extra_headers={name: value for name, value in headers.items() if value},
            extra_body=cag and {"cag": cag},
            **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
        )
        if not stream:
            choice = reply.choices[0]
            return Asked(
                choice.message.content, reply.cag, reply.id, choice.finish_reason, reply.usage
            )
        *chunks, last = reply
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        return Asked(text, chunks[-1].cag, last.id, chunks[-1].choices[0].finish_reason, last.usage)

    def http(self, method, path, body=None, key=None, **headers):
        """The status, the body and the headers."""
        if key := key or self.key:
            headers["Authorization"] = f"Bearer {key}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            response = urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text, is_json = response.read().decode(), "json" in response.headers.get_content_type()
        return response.status, json.loads(text) if is_json else text, response.headers

    def call(self, method, path, body=None, **options):
        status, reply, _ = self.http(method, path, body, **options)
        assert status == 200, reply
        return reply


class Server(InThread, Calls):
    """The whole product but Ray. `skip` moves its clock on."""

    def __init__(self, args):
        threadpool_limits(1, "blas")  # as a replica does
        self.settings = Settings.from_args(args)
        self.offset = 0

    def skip(self, seconds):
        self.offset += seconds

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def settle(self):
        self.run(self.service.settle())

    async def main(self):
        self.service = await Service(self.settings, clock=lambda: time.time() + self.offset).start()
        config = uvicorn.Config(create_app(self.service), port=0, log_level="error", lifespan="off")
        config.timeout_graceful_shutdown = 1
        config.timeout_keep_alive = 600  # or it may close a connection just as a client reuses it
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve())
        while not server.started:
            await asyncio.sleep(0.005)
        _, self.port = server.servers[0].sockets[0].getsockname()
        self.ready.set()
        await self.stopping.wait()
        server.should_exit = True
        await serving
        await self.service.close()


class ProcessServer(Calls):
    """A `Server` in a process of its own, to be killed or starved."""

    def __init__(self, args):
        # Collecting slows the imports. The service turns it on again once it has loaded.
        program = "import gc, json, sys; gc.disable(); from tests import harness; print(harness.Server(json.load(sys.stdin)).start().port, flush=True); harness.time.sleep(3600)"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = psutil.Popen([sys.executable, "-c", program], cwd=ROOT, **pipes)
        with self.process.stdin, self.process.stdout:
            json.dump(args, self.process.stdin, default=str)
            self.process.stdin.close()
            self.port = int(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()


def scripted(upstream, **args):
    """Settings for a server with no documents in front of `upstream`."""
    model = {"base_url": upstream.url, "name": "scripted"} | args.get("model", {})
    return {"knowledge": {"sources": []}} | args | {"model": model}


def patient(upstream, **args):
    """`scripted`, with deadlines so long that a busy machine turns no hit into a miss."""
    args["cache"] = {"lookup_deadline": 30} | args.get("cache", {})
    if isinstance(args.get("checker"), dict) and args["checker"].get("qualify") is False:
        args["checker"] = {"deadline": 30} | args["checker"]
    return scripted(upstream, **args)


def command(*arguments, program=("-m", "cag_serve"), check=False):
    line = [sys.executable, *program, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=check)


class RayServer(Calls):
    """`cag-serve run` on a config: Ray Serve behind HAProxy."""

    def __init__(self, args, folder, python=sys.executable, environment=None, port=None):
        self.port, self.log = port or free_port(), folder / "server.log"
        config = config_for({"data_dir": str(folder / "data")} | args, port=self.port)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        command = [python, "-m", "cag_serve", "run", "--config", str(folder / "config.yaml")]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
                start_new_session=True,
            )

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def replicas(self):
        return self.named("ServeRep")

    def named(self, part):
        ours = {process.pid for process in self.processes()}
        found = (p for p in psutil.process_iter(["name", "status"]) if p.pid in ours)
        living = (p for p in found if p.info["status"] != "zombie")
        return [p for p in living if part in (p.info["name"] or "")]

    def __enter__(self):
        until(lambda: "is serving" in self.log.read_text() or self.process.poll() is not None, 600)
        assert self.process.poll() is None, self.log.read_text()[-4000:]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
