"""A real vLLM engine on the CPU. `make test-vllm` sets it up."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import yaml

from cag_serve.commands.run import config_for
from cag_serve.engines.schemas import json_format
from cag_serve.matching.exam import CASES
from tests.engines.test_local_engine import AWKWARD, pin
from tests.harness import ROOT, SMALL_MODEL, SURE_ANSWER, RayServer

pytestmark = pytest.mark.vllm

PYTHON = ROOT / ".venv-vllm" / "bin" / "python"
ENVIRONMENT = {"VLLM_CPU_OMP_THREADS_BIND": "nobind"}
MODEL = {
    "engine": "vllm",
    "name": SMALL_MODEL,
    "max_tokens": 40,
    "context": 100_000,  # more than the model has
    "vllm_args": {"enforce_eager": True, "kv_cache_memory_bytes": 1 << 30},
}
SHIPPING = (
    "Yes, we ship to Norway. Parcels go by road and take five to seven working days. Shipping costs "
    "9 euros, and is free for orders above 80 euros. Norway is outside the EU's customs union, so "
    "the carrier collects import VAT before it delivers. We email you a tracking link on the day on "
    "which your parcel leaves our warehouse, and you can choose a pick-up point there."
)
FREE = {"deadline": 120, "prices": {"input": 0, "output": 0}}


def test_the_gpu_check_passes_on_the_cpu_build(tmp_path, upstream):
    """No model that a CPU can run passes the exam, so here the checker is scripted."""
    truths = {case["question"]: case["verdicts"] for case in json.loads(CASES.read_bytes())}

    def check(case):
        letter = "N" if "turn off" in case["question"] else "Y"
        return truths.get(case["question"], letter * len(case["answers"]))

    upstream.check = check
    checker = FREE | {"base_url": upstream.url, "name": "scripted"}
    config = tmp_path / "gpu.yaml"
    config.write_text(yaml.safe_dump(config_for({"model": MODEL, "checker": checker})))
    command = [PYTHON, ROOT / "scripts" / "check_gpu.py", "--config", config, "--allow-cpu"]
    done = subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
    print(done.stdout)
    assert (done.returncode, done.stdout.count("| ok ")) == (0, 12), done.stderr[-3000:]


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    args = {"model": MODEL, "checker": FREE | {"qualify": False}, "knowledge": {"sources": []}}
    with RayServer(args, tmp_path_factory.mktemp("vllm"), PYTHON, ENVIRONMENT) as server:
        yield server


def test_a_check_of_a_warm_entry_computes_under_a_fifth_of_its_prompt(vllm):
    def tokens_after(question):
        vllm.ask(question, max_tokens=1, control="no-store")
        return vllm.call("GET", "/cag/stats")["checker"]["prompt_tokens"]

    pin(vllm, "Do you ship to Norway?", SHIPPING)
    cold = tokens_after("Can you deliver to Norway?")
    warm = tokens_after("Is delivery to Norway possible?")
    read, cached = (warm[name] - cold[name] for name in ("read", "cached"))
    assert cold["read"] and 0 < read - cached < read / 5
    assert vllm.call("GET", "/cag/stats")["checker"]["outcomes"].keys() == {"answered"}


@pytest.mark.parametrize(
    "mode, answer",
    [
        ("logit_bias", "The battery holds 4422 mAh, and charges in 95 minutes."),
        ("constrained", "".join(AWKWARD[:-1])),
        (
            "constrained",
            "".join(f"def total_{n}(items):\n    return sum(items)\n" for n in range(18)),
        ),
    ],
    ids=["bias", "awkward", "long"],
)
def test_the_decoder_writes_the_stored_answer(vllm, mode, answer):
    pin(vllm, "Pinned?", answer)
    asked = vllm.ask("Pinned?", stream=True, cag={"fidelity": mode})
    assert (asked.text, asked.cag["fidelity"], vllm.call("GET", "/cag/stats")["drift"]) == (
        answer,
        mode,
        0,
    )


def test_logprobs_and_wrap(vllm):
    pin(vllm, "Battery?", "It holds 4422 mAh.")
    messages = [{"role": "user", "content": "Battery?"}]
    tokens = (
        vllm.client.chat.completions.create(model="cag", messages=messages, logprobs=True)
        .choices[0]
        .logprobs.content
    )
    assert (
        "".join(t.token for t in tokens) == "It holds 4422 mAh."
        and sum(t.logprob for t in tokens) < -5
    )
    assert (
        json.loads(vllm.ask("Battery?", response_format=SURE_ANSWER, cag={"wrap": "answer"}).text)[
            "answer"
        ]
        == "It holds 4422 mAh."
    )


def test_a_schema_is_followed_however_large_its_automaton(vllm):
    def value(**rules):
        schema = {"type": "object", "properties": {"n": rules}, "required": ["n"]}
        schema["additionalProperties"] = False
        return vllm.ask("What is 2 + 2?", response_format=json_format(schema)).text

    free = vllm.ask("Give the capital of France as JSON.", response_format={"type": "json_object"})
    assert free.text.startswith("{")
    assert json.loads(value(type="integer", minimum=1000, maximum=9999))["n"] >= 1000
    assert value(type="string", minLength=10**8, maxLength=10**9).startswith('{"n": "')
    with pytest.raises(openai.InternalServerError, match=r"\$.n: uniqueItems"):
        value(type="array", items={"const": 1}, minItems=2, maxItems=2, uniqueItems=True)
    with pytest.raises(openai.InternalServerError, match="too complex"):
        value(type="string", pattern=r"^((\w{1,100}){1,100}){1,100}$")


def test_no_request_kills_the_engine(vllm):
    unusable = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"type": "colour"}}}
    for fields in (
        {"logit_bias": dict.fromkeys(map(str, range(1025)), 1)},
        {"response_format": unusable},
    ):
        with pytest.raises(openai.BadRequestError):
            vllm.ask("Hi", **fields)
    vllm.client.chat.completions.create(
        model="cag", messages=[{"role": "user", "content": "Count to 900."}], stream=True
    ).close()
    with ThreadPoolExecutor() as pool:
        assert all(
            pool.map(
                lambda n: vllm.ask(f"Say {n}.", stop=list("uvwxyz"), max_tokens=4).finish, range(4)
            )
        )


def test_every_argument_fits_the_makers_pinned_release():
    environment = os.environ | {"PYTHONPATH": str(ROOT / ".venv-vllm" / "pinned")}
    checked = subprocess.run(
        [PYTHON, ROOT / "tests" / "engines" / "vllm_arguments.py"],
        env=environment,
        capture_output=True,
        text=True,
    )
    pinned = re.search(r"vllm==([\d.]+)", (ROOT / "pyproject.toml").read_text())[1]
    assert f"checked against {pinned}" in checked.stdout, checked.stderr[-3000:]
