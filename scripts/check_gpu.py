"""Proves a GPU install: starts the real server, tries each part, and prints a table to pass on."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import faiss
import numpy as np
import yaml
from typer import Option

from cag_serve.cli import Commands
from cag_serve.commands.client import Client
from cag_serve.commands.run import config_for, free_port
from cag_serve.core.errors import StartError
from cag_serve.encoders.loading import has_cuda
from cag_serve.engines import hardware
from cag_serve.engines.loading import engine_kind, model_name
from cag_serve.engines.schemas import json_format
from cag_serve.settings import Settings, read_config
from cag_serve.store.vectors import GPU_FROM, VectorIndex

ANSWERS = [
    "The battery holds 4422 mAh and charges to 80% in 35 minutes.",
    "退款将在 14 个工作日内原路退回，手续费为 0.5%。",
    "Run `pip install -e .[gpu]`, then:\n\n    make run  # 🚀 (a|b)*",
]
CAPITAL = "What is the capital of France? Answer in one sentence."
ALERTS = "How do I turn on text alerts?"
TURNING_ON = (
    "Open Settings, choose Notifications, and switch Text alerts on. We then send a code to your "
    "phone. Enter it, and you get a text for each payment from then on."
)
SCHEMA = {
    "type": "object",
    "properties": {
        "population": {"type": "integer", "minimum": 1000, "maximum": 99_999_999},
        "city": {"type": "string", "maxLength": 30},
    },
    "required": ["population", "city"],
    "additionalProperties": False,
}
PATIENCE = 300  # seconds, for the exam and for stopping
LOG_SHOWN = 3000  # characters

Result = tuple[bool, str]  # whether it works, and a figure or the cause
app = Commands()


@dataclass(frozen=True, slots=True)
class Reply:
    message: dict[str, Any]
    cag: dict[str, Any]
    milliseconds: float


@dataclass(frozen=True, slots=True)
class Trial:
    client: Client

    def ask(self, question: str, **fields: Any) -> Reply:
        body = {"model": "cag", "messages": [{"role": "user", "content": question}]}
        began = time.perf_counter()
        reply = self.client.call("/v1/chat/completions", body | {"max_tokens": 64} | fields)
        milliseconds = 1000 * (time.perf_counter() - began)
        return Reply(reply["choices"][0]["message"], reply["cag"], milliseconds)

    def pin(self, question: str, answer: str) -> None:
        request = {"messages": [{"role": "user", "content": question}]}
        self.client.call("/cag/entries", {"request": request, "answer": answer})

    def stats(self) -> Any:
        return self.client.call("/cag/stats")

    def exam(self) -> Result:
        give_up = time.monotonic() + PATIENCE
        while (checker := self.stats()["checker"])["cause"] == "sitting":
            if time.monotonic() > give_up:
                break
            time.sleep(1)
        return checker["exam"] == "passed", checker["finding"] or checker["exam"]

    def miss_and_hit(self) -> Result:
        miss, hit = self.ask(CAPITAL), self.ask(CAPITAL)
        is_cached = (miss.cag["cache"], hit.cag["cache"]) == ("miss", "exact")
        is_right = "Paris" in miss.message["content"] == hit.message["content"]
        figures = f"{miss.milliseconds:.0f} ms, then {hit.milliseconds:.0f} ms"
        return is_cached and is_right, hit.cag["reason"] or figures

    def yes(self) -> Result:
        self.pin(ALERTS, TURNING_ON)
        reply = self.ask("I would like to get alerts by text message. How do I set that up?")
        is_passed = reply.cag["checked"] and reply.message["content"] == TURNING_ON
        return is_passed, reply.cag["reason"] or f"{reply.milliseconds:.0f} ms"

    def no(self) -> Result:
        before = self.stats()["checker"]["prompt_tokens"]
        reply = self.ask("How do I turn off text alerts?")
        after = self.stats()["checker"]["prompt_tokens"]
        read, cached = (after[name] - before[name] for name in ("read", "cached"))
        if not read:
            return False, f"the checker was not asked: {reply.cag['reason']}"
        return reply.cag["cache"] == "miss", f"{read - cached} of {read} tokens computed"

    def misses_at_once(self) -> Result:
        questions = [f"Name month {n} in one word." for n in range(4, 12)]
        with ThreadPoolExecutor(len(questions)) as clients:
            replies = list(clients.map(partial(self.ask, max_tokens=16), questions))
        slowest = max(reply.milliseconds for reply in replies)
        return all(reply.message["content"] for reply in replies), f"{slowest:.0f} ms"

    def fidelity(self, mode: str) -> Result:
        before = self.stats()["drift"]
        hits = []
        for number, answer in enumerate(ANSWERS):
            self.pin(f"Sample {number}?", answer)
            hits.append(self.ask(f"Sample {number}?", cag={"fidelity": mode}))
        drift = self.stats()["drift"] - before
        delivered = [(hit.message["content"], hit.cag["fidelity"]) for hit in hits]
        is_faithful = delivered == [(answer, mode) for answer in ANSWERS]
        median = statistics.median(hit.milliseconds for hit in hits)
        figures = f"{median:.0f} ms; the model strayed in {drift:.0f} of {len(hits)}"
        return is_faithful and not (drift and mode == "constrained"), figures

    def schema(self) -> Result:
        reply = self.ask("Describe Paris as JSON.", response_format=json_format(SCHEMA))
        described = json.loads(reply.message["content"])
        return described["population"] >= 1000, f"{reply.milliseconds:.0f} ms"

    def tool_call(self) -> Result:
        tools = [{"type": "function", "function": {"name": "record", "parameters": SCHEMA}}]
        reply = self.ask("Record Paris.", tools=tools, tool_choice="required", max_tokens=100)
        arguments = json.loads(reply.message["tool_calls"][0]["function"]["arguments"])
        return arguments["population"] >= 1000, f"{reply.milliseconds:.0f} ms"

    def documents(self, sections: int) -> Result:
        """Their encoders load only now, and enough passages put the server's index on the card."""
        text = "".join(
            f"## Shelf {n}\n\nShelf {n} holds spare part {n}.\n\n" for n in range(sections)
        )
        text += "## Zebras\n\nZebras are fed at noon."
        began = time.perf_counter()
        self.client.call("/cag/documents/stock", {"text": text}, "PUT")
        seconds = time.perf_counter() - began
        chunks = self.client.call("/cag/search", {"query": "When do zebras eat?"})["chunks"]
        is_found = any("at noon" in chunk["text"] for chunk in chunks)
        return is_found, f"{sections + 1} sections indexed in {seconds:.1f} s"


def index(on_a_card: bool) -> Result:
    """In this process, while the server holds its share of the card."""
    vectors = np.random.default_rng(0).normal(size=(2 * GPU_FROM, 384)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    held = VectorIndex[int](len(vectors))
    held.add(range(len(vectors)), vectors)
    is_found = held.search(vectors[7], 1)[0][0] == 7
    is_read_back = np.allclose(held.vectors([7])[1][0], vectors[7], atol=1e-2)
    held.remove(7)
    is_deleted = held.search(vectors[7], 1)[0][0] != 7
    cards = faiss.get_num_gpus()
    works = is_found and is_read_back and is_deleted
    return works and bool(cards or not on_a_card), "on the card" if cards else "on the CPU"


@contextmanager
def serving(args: dict[str, Any], log: Path) -> Iterator[Client]:
    """`cag-serve run`, which is `serve run` on a Ray of its own."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        config = Path(folder) / "config.yaml"
        config.write_text(yaml.safe_dump(config_for(args | {"data_dir": folder}, port=port)))
        command = [sys.executable, "-m", "cag_serve", "run", "--config", str(config)]
        server = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            while "is serving" not in log.read_text():
                if server.poll() is not None:
                    raise StartError(f"the server did not start:\n{log.read_text()[-LOG_SHOWN:]}")
                time.sleep(1)
            yield Client(f"http://127.0.0.1:{port}")
        finally:
            server.terminate()
            server.wait(PATIENCE)


def describe_machine(settings: Settings) -> str:
    cards = [f"{card.name}, driver {card.driver}" for card in hardware.cards()]
    libraries = ["torch", "transformers", "ray", "cag-serve"]
    versions = [f"{name} {version(name)}" for name in libraries] + [f"faiss {faiss.__version__}"]
    if engine_kind(settings.model) == "vllm":
        import vllm

        versions.append(f"vllm {vllm.__version__}")
    model = f"{model_name(settings.model)} on {engine_kind(settings.model)}"
    return f"{model}; {'; '.join(cards) or 'no GPU'}\n{', '.join(versions)}"


def report(name: str, attempt: Callable[[], Result]) -> bool:
    try:
        works, figure = attempt()
    except Exception as error:  # one broken part must not hide the others
        works, figure = False, f"{type(error).__name__}: {error}"
    print(f"| {name:28} | {'ok' if works else 'FAIL':6} | {' '.join(figure.split())} |", flush=True)
    return works


@app.command()
def main(
    config: Path = Path("configs/gpu.yaml"),
    allow_cpu: Annotated[bool, Option("--allow-cpu", help="Run the checks without a GPU.")] = False,
) -> None:
    """Takes only the models from the config, so it leaves your cache alone. Stop your server first."""
    on_a_card = has_cuda()
    if not on_a_card and not allow_cpu:
        raise StartError("torch sees no CUDA device; check `nvidia-smi` and the gpu extra")
    given = read_config(config)["applications"][0].get("args") or {}
    args = {name: given[name] for name in ("model", "checker") if name in given}
    args["knowledge"] = {"sources": []}
    settings = Settings.from_args(args)
    log = Path(tempfile.mkdtemp(prefix="check_gpu")) / "server.log"
    print(f"Starting the server. Its log is {log}\n\n{describe_machine(settings)}\n", flush=True)
    with serving(args, log) as client:
        trial = Trial(client)
        attempts: dict[str, Callable[[], Result]] = {
            "The checker's exam": trial.exam,
            "A miss, then an exact hit": trial.miss_and_hit,
            "A yes from the checker": trial.yes,
            "A no from the checker": trial.no,
            "8 misses at once": trial.misses_at_once,
            "Fidelity: replay": partial(trial.fidelity, "replay"),
            "Fidelity: logit_bias": partial(trial.fidelity, "logit_bias"),
            "Fidelity: constrained": partial(trial.fidelity, "constrained"),
            "A JSON schema": trial.schema,
            "A tool call": trial.tool_call,
            "Documents": partial(trial.documents, 2 * GPU_FROM if on_a_card else 20),
            "FAISS": partial(index, on_a_card),
        }
        print(f"| {'Part':28} | Result | Figure |\n|---|---|---|")
        failed = [name for name, attempt in attempts.items() if not report(name, attempt)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    app()
