"""What a start makes of hardware that is described to it."""

import pytest
import torch
from transformers import AutoConfig, MistralConfig, Qwen3Config

from cag_serve.commands import run
from cag_serve.core.errors import StartError
from cag_serve.engines import hardware, loading
from cag_serve.engines.hardware import GIB, Card, cards_in, gpus_a_replica
from cag_serve.engines.memory import least_bytes
from cag_serve.settings import Settings

REPORT = "0, GPU-aa11, Tesla T4, 15360, 550.54.15\n1, GPU-bb22, NVIDIA GB10, [N/A], 550.54.15\n"
UPSTREAM = {"base_url": "http://127.0.0.1:1/v1", "name": "unused"}
FOUR_BILLION = Qwen3Config(
    hidden_size=2560,
    intermediate_size=9728,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
)


@pytest.fixture
def machine(monkeypatch):
    def describe(gib, count=1, driver=580, cuda="13.0"):
        def has_cuda():
            return bool(cuda) and driver >= 580

        monkeypatch.setattr(hardware, "cards", lambda: [Card("card", gib * GIB, driver)] * count)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(loading, "has_cuda", has_cuda)
        monkeypatch.setattr("cag_serve.encoders.loading.has_cuda", has_cuda)
        monkeypatch.setattr(AutoConfig, "from_pretrained", lambda *_, **__: FOUR_BILLION)
        monkeypatch.setattr(run, "fetch_models", lambda *_, **__: pytest.fail("it went on"))

    return describe


def start(**args):
    run.run(run.config_for({"knowledge": {"sources": []}} | args, port=run.free_port()))


def test_only_the_visible_cards_count():
    t4, gb10 = cards_in(REPORT, None)
    assert (t4, gb10.size) == (Card("Tesla T4", 15 * GIB, 550), None)
    assert cards_in(REPORT, "1") == cards_in(REPORT, "GPU-bb") == [gb10]
    assert cards_in(REPORT, "") == cards_in(REPORT, "-1") == cards_in(REPORT, "MIG-cc33") == []


def test_a_card_that_is_too_small_stops_the_start_before_the_download(machine):
    machine(gib=12)
    with pytest.raises(StartError, match=r"at least 8\.6 GiB.* leaves it 8\.3 .*Set model\.name"):
        start(model={"engine": "vllm"})
    machine(gib=6)
    with pytest.raises(StartError, match="a card of 6 GiB"):
        start(model={"engine": "transformers"})


@pytest.mark.parametrize(
    ("gib", "settings"),
    [
        (16, {}),
        (12, {"context": 2048}),
        (8, {"gpu": {"tensor_parallel": 2}}),
        (8, {"vllm_args": {"quantization": "fp8"}}),
    ],
)
def test_a_model_that_may_fit_is_tried(machine, gib, settings):
    machine(gib)
    assert loading.require_fitting_card(Settings(model={"engine": "vllm"} | settings)) is None


def test_a_windowed_or_quantised_model_is_not_overestimated():
    windowed = MistralConfig(num_hidden_layers=2)
    assert least_bytes(windowed, 100_000) == least_bytes(windowed, 10)
    assert least_bytes(MistralConfig(quantization_config={"quant_method": "awq"}), 10) < 4 * GIB


def planned(total, free, **args):
    """The GiB that each local model gets."""
    settings = Settings.from_args({"model": {"engine": "vllm"}} | args)
    return [
        share * total for share in loading.memory_plan(settings, total * GIB, free * GIB).values()
    ]


def test_one_plan_covers_every_model_the_encoders_and_faiss(machine):
    machine(gib=40)
    [alone] = planned(40, 40, checker={"engine": "vllm"}, agent={"planner": {"engine": "vllm"}})
    assert alone == pytest.approx(0.9 * 40 - 2.5)
    main, checker = planned(40, 40, checker={"name": "other", "context": 1024})
    assert main + checker == pytest.approx(alone) and main > checker > 8
    own = {"name": "other", "vllm_args": {"gpu_memory_utilization": 0.25}}
    assert planned(40, 40, checker=own) == pytest.approx([alone - 10, 10])
    assert planned(40, 40, cache={"max_entries": 1_000_000})[0] < alone - 3


def test_what_other_programs_hold_is_not_taken_from_the_encoders(machine):
    machine(gib=40)
    assert planned(40, 20) == pytest.approx([20 - 0.5 - 2.5])
    with pytest.raises(StartError, match="GiB and other needs.* 21.0 in use already"):
        planned(40, 19, checker={"name": "other"})


def test_an_old_driver_stops_only_a_start_that_wants_the_card(machine):
    machine(gib=24, driver=550)
    with pytest.raises(StartError, match="version 550.* needs 580 or newer. Update the driver"):
        start()
    loading.require_fitting_card(Settings(model=UPSTREAM))
    machine(gib=24, driver=550, cuda=None)
    loading.require_fitting_card(Settings())


@pytest.mark.parametrize(
    ("args", "remedy"),
    [
        ({"replicas": 3}, "Set replicas to 2"),
        ({"replicas": {"min": 1, "max": 4}}, "Set replicas to 2"),
        ({"model": {"gpu": {"tensor_parallel": 4}}}, "tensor_parallel to 2"),
        ({"replicas": 3, "model": UPSTREAM, "checker": {"engine": "vllm"}}, "Set replicas to 2"),
    ],
)
def test_more_replicas_than_cards_stop_the_start_except_in_a_cluster(machine, args, remedy):
    machine(gib=24, count=2)
    with pytest.raises(StartError, match=f"this machine has 2.*{remedy}"):
        start(**args)
    assert gpus_a_replica(Settings.from_args(args), 2, may_grow=True) >= 1


@pytest.mark.parametrize(
    ("replicas", "cards", "share"),
    [(2, 2, 1), (4, 2, 0.5), (5, 2, 0.3333), (2, 8, 1), (3, 1, 0), (1, 2, 0), (2, 0, 0)],
)
def test_with_an_upstream_the_replicas_spread_over_the_cards(replicas, cards, share):
    settings = Settings.from_args({"model": UPSTREAM, "replicas": replicas})
    assert gpus_a_replica(settings, cards) == share
