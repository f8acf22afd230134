"""Small engines on the vocabularies of SmolLM2 and of Qwen."""

from importlib.metadata import distribution

import pytest
import torch
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM
from transformers.convert_slow_tokenizer import TikTokenConverter

from cag_serve.engines.loading import load_engine
from cag_serve.settings.model import ModelSettings
from tests.harness import SMALL_MODEL

QWENS_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)


@pytest.fixture(scope="session")
def smol():
    return load_engine(ModelSettings(engine="transformers", name=SMALL_MODEL))


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    """Qwen's architecture and its real vocabulary, with a few random weights."""
    folder = tmp_path_factory.mktemp("qwen")
    ranks = distribution("qwen-agent").locate_file("qwen_agent/utils/qwen.tiktoken")
    converted = TikTokenConverter(
        str(ranks), pattern=QWENS_WORDS, extra_special_tokens=[]
    ).converted()
    converted.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=converted, eos_token="<|im_end|>", chat_template=CHATML
    )
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = Qwen3Config(**sizes, **heads, tie_word_embeddings=True, initializer_range=0.2)
    torch.manual_seed(0)
    Qwen3ForCausalLM(config).save_pretrained(folder)
    return load_engine(ModelSettings(engine="transformers", name=str(folder)))


@pytest.fixture(params=["smol", "qwen"])
def engine(request):
    return request.getfixturevalue(request.param)
