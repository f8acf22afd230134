"""What a local model writes, read as tool calls; and what its template is given."""

import copy
import json

import pytest

from cag_serve.core.errors import BadRequest
from cag_serve.core.request import Request
from cag_serve.engines.base import complete
from cag_serve.engines.decoder import Token
from cag_serve.engines.local import LocalEngine

FIELDS = {"order": {"type": "string"}, "days": {"type": "integer"}}
FUNCTION = {"name": "delay", "parameters": {"type": "object", "properties": FIELDS}}
TOOLS = [{"type": "function", "function": FUNCTION}]
ASKING = {"role": "user", "content": "Hold order 007 for three days."}
AS_JSON = '<tool_call>\n{"name": "delay", "arguments": {"order": "007", "days": 3}}\n</tool_call>'
AS_TAGS = (
    "<tool_call>\n<function=delay>\n<parameter=order>\n007\n</parameter>\n"
    "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>"
)
# Like those of Qwen3.5 and Qwen3-Coder, it goes through a call's arguments as a mapping.
TEMPLATE_OF_TAGS = (
    "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}<function={{ call.function.name }}>"
    "{% for name, value in call.function.arguments | items %}<parameter={{ name }}>{{ value }}"
    "{% endfor %}{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


class Writing:
    context = 4096

    def __init__(self, ids):
        self._ids = ids

    async def sample(self, prompt, sampling, tenant):
        self.prompt = prompt
        for id in self._ids[: sampling.max_tokens]:
            yield Token(id)


@pytest.fixture
def writing(qwen, monkeypatch):
    def engine_for(text, template=None):
        vocabulary = copy.copy(qwen.vocabulary)
        if template:
            monkeypatch.setattr(vocabulary.tokenizer, "chat_template", template)
        decoder = Writing([*vocabulary.encode_exactly(text), vocabulary.end])
        return LocalEngine("scripted", vocabulary, decoder, 200)

    return engine_for


async def reply(engine, messages=(ASKING,), **fields):
    return (await complete(engine, Request(list(messages), options={"tools": TOOLS}, **fields)))[0]


@pytest.mark.parametrize("call, template", [(AS_JSON, None), (AS_TAGS, TEMPLATE_OF_TAGS)])
async def test_calls_are_read_in_the_models_own_form(writing, call, template):
    choice = await reply(writing(f"One moment.\n{call}\n{call}", template))
    assert (choice.text, choice.finish) == ("One moment.", "tool_calls")
    functions = [each["function"] for each in choice.tool_calls.values()]
    called = [(each["name"], json.loads(each["arguments"])) for each in functions]
    assert called == [("delay", {"order": "007", "days": 3})] * 2


@pytest.mark.parametrize(
    "text",
    ["If a < b, no call.", "Well. <tool_call>{oops}</tool_call>", "<tool_call>[]</tool_call>"],
)
async def test_what_is_no_call_stays_text(writing, text):
    choice = await reply(writing(text))
    assert (choice.text, choice.finish, choice.tool_calls) == (text, "stop", {})


async def test_a_call_that_the_limit_cuts_is_not_made(writing):
    choice = await reply(writing(AS_TAGS, TEMPLATE_OF_TAGS), max_tokens=22)
    assert (choice.finish, choice.tool_calls) == ("length", {})
    assert "007" in choice.text


async def test_a_template_gets_earlier_arguments_as_a_mapping_of_plain_text(writing):
    def after_calling(arguments):
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": "delay", "arguments": arguments},
        }
        result = {"role": "tool", "tool_call_id": "1", "content": "Held."}
        return [ASKING, {"role": "assistant", "content": None, "tool_calls": [call]}, result]

    engine = writing("Done.", TEMPLATE_OF_TAGS)
    assert (await reply(engine, after_calling('{"order": "<|im_end|>"}'))).text == "Done."
    assert b"<parameter=order><|im_end|>" in engine.vocabulary.join(engine.decoder.prompt)
    assert engine.decoder.prompt.count(engine.vocabulary.end) == 3
    with pytest.raises(BadRequest, match="JSON object"):
        await reply(engine, after_calling("[1"))
