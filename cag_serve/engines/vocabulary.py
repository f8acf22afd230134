"""A model's tokens as bytes, and its chat template."""

import re
from collections.abc import Iterable
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import AutoTokenizer, GenerationConfig, PreTrainedConfig
from transformers.convert_slow_tokenizer import bytes_to_unicode

from cag_serve.core.errors import BadRequest

LONGEST_SPELLED = 32  # bytes of one token

# Private-use characters that carry users' special-token text through the template.
_OPEN = "\U000f0001"
_CLOSE = "\U000f0002"
_HIDDEN = re.compile(rf"{_OPEN}(\d+){_CLOSE}")


class Vocabulary:
    def __init__(self, model: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self._encoder = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        added = self._encoder.get_added_tokens_decoder()
        self._special = {i: token.content for i, token in added.items() if token.special}
        self._special_ids = {text: i for i, text in self._special.items()}
        self._special_text = re.compile("|".join(map(re.escape, [*self._special_ids, _OPEN])))
        self.bytes = self._token_bytes({i: token.content for i, token in added.items()})
        self._ids = {piece: i for i, piece in enumerate(self.bytes) if piece}
        self._spellings: dict[str, list[int]] = {}
        self.end: int = self.tokenizer.eos_token_id
        self.ends = {self.end, *_configured_ends(model)}
        self.model_type: str = PreTrainedConfig.get_config_dict(model)[0].get("model_type", "")

    def __len__(self) -> int:
        return len(self.bytes)

    def encode_text(self, text: str) -> list[int]:
        return list(self._encoder.encode(text).ids)

    def encode_chat(self, messages: list[dict[str, Any]], tools: list[Any] | None) -> list[int]:
        """Only the template may write special tokens: the same text from a user stays text."""
        hidden: list[str] = []

        def hide(found: re.Match[str]) -> str:
            hidden.append(found[0])
            return f"{_OPEN}{len(hidden) - 1}{_CLOSE}"

        def safe(value: Any) -> Any:
            if isinstance(value, dict):
                return {safe(name): safe(each) for name, each in value.items()}
            if isinstance(value, list):
                return list(map(safe, value))
            return self._special_text.sub(hide, value) if isinstance(value, str) else value

        try:
            rendered = self.tokenizer.apply_chat_template(
                safe(messages),
                tools=safe(tools),
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=False,
            )
        except (TemplateError, ValueError, TypeError) as error:
            raise BadRequest(f"The model's chat template refused: {error}") from None
        ids: list[int] = []
        for position, part in enumerate(_HIDDEN.split(rendered)):
            if position % 2:
                ids += self.spell(hidden[int(part)].encode()) if int(part) < len(hidden) else []
            else:
                ids += self._encoder.encode(part, add_special_tokens=False).ids
        return ids

    def encode_exactly(self, text: str) -> list[int]:
        """Tokens whose bytes are `text`, short of any byte that the model has no token for."""
        ids = self._encoder.encode(text, add_special_tokens=False).ids
        return list(ids) if self.join(ids) == text.encode() else self.spell(text.encode())

    def join(self, ids: Iterable[int]) -> bytes:
        return b"".join(self.bytes[i] for i in ids if i < len(self.bytes))

    def written(self, id: int) -> bytes:
        """With a special token spelled out, where `join` leaves it out."""
        return self.join([id]) or self._special.get(id, "").encode()

    def special_in(self, text: str) -> set[int]:
        return {id for id, spelling in self._special.items() if spelling in text}

    def occurring_in(self, data: bytes) -> set[int]:
        sizes = range(1, LONGEST_SPELLED + 1)
        pieces = {data[start : start + size] for start in range(len(data)) for size in sizes}
        return {self._ids[piece] for piece in pieces if piece in self._ids}

    def spellings_of(self, letter: str) -> list[int]:
        """The tokens that hold `letter` and at most a space, and so no second letter."""
        if letter not in self._spellings:
            forms = (letter.encode(), f" {letter}".encode())
            self._spellings[letter] = [id for id, piece in enumerate(self.bytes) if piece in forms]
        return self._spellings[letter]

    def spell(self, data: bytes) -> list[int]:
        ids = []
        start = 0
        while start < len(data):
            ends = range(min(len(data), start + LONGEST_SPELLED), start, -1)
            end = next((end for end in ends if data[start:end] in self._ids), None)
            if end:
                ids.append(self._ids[data[start:end]])
            start = end or start + 1
        return ids

    def _token_bytes(self, added: dict[int, str]) -> list[bytes]:
        byte_level = "ByteLevel" in str(self._encoder.decoder)
        byte_of = {character: byte for byte, character in bytes_to_unicode().items()}

        def piece(id: int) -> bytes:
            token = self._encoder.id_to_token(id) or ""
            if id in added:
                return b"" if id in self._special else token.encode()
            if byte_level:
                return bytes(byte_of[character] for character in token)
            if re.fullmatch(r"<0x[0-9A-F]{2}>", token):
                return bytes.fromhex(token[3:5])
            return token.replace("▁", " ").encode()

        return [piece(id) for id in range(self._encoder.get_vocab_size())]


def _configured_ends(model: str) -> list[int]:
    try:
        ends = GenerationConfig.from_pretrained(model).eos_token_id
    except OSError:
        return []
    return [ends] if isinstance(ends, int) else list(ends or [])
