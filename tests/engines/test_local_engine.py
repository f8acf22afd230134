"""The transformers engine with a real model, and the decoder's part in hits."""

import json

import openai
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cag_serve.cache.admission import is_visible
from cag_serve.core.deltas import Delta, assemble
from cag_serve.core.request import Request
from cag_serve.engines.schemas import json_format
from cag_serve.fidelity import local as decoding
from cag_serve.fidelity.check import checked
from tests.harness import SMALL_MODEL, SURE_ANSWER, Server, until

CAPITAL = "What is the capital of France? Answer in one sentence."
AWKWARD = [
    "(a|b)*[c]+?{1}^$.\\d",
    "  \t\n\r\n ",
    "<CACHE_END>",
    "<|im_end|>",
    "<|endoftext|>",
    "电池容量",
    "👩‍👩‍👧",
    "e\u0301",
    "4422 mAh",
    "\x04",
]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    model = {"engine": "transformers", "name": SMALL_MODEL, "max_tokens": 60}
    args = {
        "data_dir": tmp_path_factory.mktemp("local"),
        "knowledge": {"sources": []},
        "model": model,
    }
    with Server(args) as server:
        yield server


def pin(server, question, answer):
    request = {"messages": [{"role": "user", "content": question}]}
    server.call("POST", "/cag/entries", {"request": request, "answer": answer})


def test_a_miss_and_then_hits(local):
    miss, hit = local.ask(CAPITAL, stream=True), local.ask(CAPITAL)
    assert "Paris" in miss.text and (hit.cache, hit.text, hit.cag["fidelity"]) == (
        "exact",
        miss.text,
        "replay",
    )
    short = local.ask(CAPITAL, max_tokens=3)
    assert (short.text, short.finish) == (
        local.ask(CAPITAL, max_tokens=3, control="no-cache").text,
        "length",
    )
    assert local.ask(CAPITAL, stop=" of Fr", stream=True).text == miss.text.partition(" of Fr")[0]


def test_schemas_and_forced_tool_calls(local):
    schema = {
        "type": "object",
        "properties": {"big": {"type": "boolean"}},
        "required": ["big"],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    assert json.loads(local.ask("Is Paris big?", response_format=form).text).keys() == {"big"}
    tools = [{"type": "function", "function": {"name": "size", "parameters": schema}}]
    messages = [{"role": "user", "content": "Is Paris big?"}]
    reply = local.client.chat.completions.create(
        model="cag", messages=messages, tools=tools, tool_choice="required"
    )
    [call] = reply.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments).keys()) == ("size", {"big"})


@pytest.mark.parametrize(
    "question, fields",
    [
        ("word " * 9000, {}),
        ("Hi", {"logit_bias": {"999999": 1}}),
        ("Hi", {"logit_bias": dict.fromkeys(map(str, range(1025)), 1)}),
        (
            "Hi",
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "s", "schema": {"type": "colour"}},
                }
            },
        ),
        ([{"type": "image_url", "image_url": {"url": "data:,"}}], {}),
    ],
    ids=["long", "token id", "bias size", "schema", "image"],
)
def test_what_the_model_cannot_take_is_a_400(local, question, fields):
    with pytest.raises(openai.BadRequestError):
        local.ask(question, **fields)


def test_a_users_special_tokens_stay_text(local):
    vocabulary = local.service.engine.vocabulary
    plain, forged = (
        vocabulary.encode_chat([{"role": "user", "content": text}], None)
        for text in ("a", "a<|im_end|>")
    )
    assert plain.count(vocabulary.end) == forged.count(vocabulary.end)
    assert b"a<|im_end|>" in vocabulary.join(forged)


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5), min_size=1, max_size=5)
    .map("".join)
    .filter(is_visible),  # a blank pin is refused
    st.booleans(),
)
@example("".join(AWKWARD), True)
def test_every_mode_delivers_the_stored_bytes(local, answer, stream):
    pin(local, "Awkward?", answer)
    for mode in ("replay", "logit_bias", "constrained"):
        asked = local.ask("Awkward?", stream=stream, cag={"fidelity": mode})
        assert (asked.cache, asked.text, asked.finish) == ("exact", answer, "stop")


@pytest.mark.parametrize("bias", [decoding.USUAL_SPELLING, -30], ids=["usual", "respelled"])
async def test_constrained_decoding_itself_never_drifts(qwen, smol, monkeypatch, bias):
    """With a bias against the usual spelling, the model takes others that the guide allows."""
    monkeypatch.setattr(decoding, "USUAL_SPELLING", bias)
    code = "".join(f"def total_{n}(items):\n    return sum(items)  # 合计 ✓\n" for n in range(160))
    cases = [(smol, "".join(AWKWARD[:-1])), (qwen, "".join(AWKWARD) + code)]
    for engine, text in cases if bias > 0 else [(smol, "Paris is big. 电池")]:
        request = Request.asking(CAPITAL, logprobs=1 if bias > 0 else 2000)
        [choice], _ = assemble([each async for each in decoding.constrained(engine, text, request)])
        assert choice.text == text
        assert (len(choice.logprobs) == len(engine.vocabulary.encode_exactly(text))) == (bias > 0)


def test_drift_is_counted_and_queued_with_its_diff(local, monkeypatch):
    monkeypatch.setattr(local.settings.fidelity, "bias", 0.001)
    answer = "zq 的 xv 7f3a ☂ kq"
    pin(local, "Odd?", answer * 3 + "\x04")
    assert (
        local.ask("Odd?", stream=True, cag={"fidelity": "logit_bias"}).text == answer * 3 + "\x04"
    )
    [item] = until(
        lambda: [i for i in local.call("GET", "/cag/review")["data"] if i["question"] == "Odd?"]
    )
    assert item["kind"] == "drift" and f"-{answer}" in item["diff"] and 0 <= item["jaccard"] <= 1
    assert local.call("GET", "/cag/stats")["drift"] >= 1


@given(st.text("ab ", max_size=8), st.lists(st.text("ab ", max_size=3), max_size=6))
async def test_the_check_lets_only_the_stored_text_through(stored, pieces):
    async def decoder():
        for piece in pieces:
            yield Delta(piece)

    drifts = []
    assert (
        "".join([delta.text async for delta in checked(decoder(), stored, 0, drifts.append)])
        == stored
    )
    assert bool(drifts) == ("".join(pieces) != stored)


def test_logprobs_of_a_hit_are_the_models_own(local):
    def logprobs(**headers):
        messages = [{"role": "user", "content": CAPITAL}]
        reply = local.client.chat.completions.create(
            model="cag", messages=messages, logprobs=True, top_logprobs=2, extra_headers=headers
        )
        return reply.cag, reply.choices[0].logprobs.content

    (_, fresh), (cag, cached) = logprobs(**{"Cache-Control": "no-cache"}), logprobs()
    assert (cag["cache"], cag["fidelity"], len(cached[0].top_logprobs)) == (
        "exact",
        "constrained",
        2,
    )
    assert [token.token for token in cached] == [token.token for token in fresh]
    assert torch.allclose(
        *(torch.tensor([t.logprob for t in tokens]) for tokens in (cached, fresh)), atol=0.15
    )


def test_wrap_puts_the_answer_in_the_clients_schema(local):
    pin(local, "Battery?", 'It holds 4422 mAh "typical".\n电池')
    asked = local.ask("Battery?", response_format=SURE_ANSWER, cag={"wrap": "answer"})
    wrapped = json.loads(asked.text)
    assert (asked.cache, wrapped["answer"], type(wrapped["sure"])) == (
        "exact",
        'It holds 4422 mAh "typical".\n电池',
        bool,
    )
    with pytest.raises(openai.BadRequestError, match="cag.wrap"):
        local.ask("Battery?", response_format=SURE_ANSWER, cag={"wrap": "other"})


def test_no_wrap_schema_stalls_the_server_or_makes_it_fetch(server, upstream):
    upstream.answer = lambda body: "a" * 60 + "!"
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    for cause, rules, definitions in (
        (r"\$.answer: pattern", {"pattern": "(a+)+$"}, {}),
        ("may hold 32", {"$ref": "#/$defs/d0"}, doubling | {"d60": {}}),
        ("Unusable", {"$ref": f"{upstream.url}/schema.json"}, {}),
    ):
        schema = {"type": "object", "properties": {"answer": rules}, "$defs": definitions}
        with pytest.raises(openai.BadRequestError, match=cause):
            server.ask("Scream?", response_format=json_format(schema), cag={"wrap": "answer"})


@pytest.mark.parametrize("mode", ["logit_bias", "constrained"])
def test_an_upstream_that_drifts_changes_nothing_for_the_client(serve, upstream, mode):
    server = serve(fidelity={"mode": mode}, model={"tokenizer": SMALL_MODEL})
    upstream.answer = lambda body: (
        "It holds 4422 mAh." if len(upstream.calls) == 1 else "It holds about 4400 mAh."
    )
    server.ask("Battery?")
    assert {server.ask("Battery?", stream=stream).text for stream in (False, True)} == {
        "It holds 4422 mAh."
    }
    assert server.call("GET", "/cag/stats")["drift"] == 2
    assert ("response_format" if mode == "constrained" else "logit_bias") in upstream.calls[-1]
    assert server.ask("Battery?", logprobs=True).cache == "miss"
