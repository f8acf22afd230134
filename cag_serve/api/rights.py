"""What a tenant may send upstream.

All tenants are one account there, so a request must not name anything that the upstream keeps,
nor another model. Providers keep adding ways to do so, and what is not known here is refused.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from cag_serve.api.errors import ApiError
from cag_serve.settings.model import ModelSettings

# The fields that may hold text or structure. Any other may hold a number or a truth value.
_OF_CHAT = """
    model messages prompt suffix stop stream_options user metadata safety_identifier service_tier
    tools tool_choice functions function_call response_format logit_bias modalities audio
    prediction reasoning_effort verbosity web_search_options cag cache_control
    prompt_cache_key prompt_cache_options prompt_cache_retention"""
_OF_RESPONSES = """
    input instructions include reasoning text truncation context_management client_metadata"""
_OF_MESSAGES = "system stop_sequences thinking output_config compaction inference_geo speed betas"
_OF_OPEN_SERVERS = """
    chat_template_kwargs structured_outputs guided_json guided_regex guided_choice guided_grammar
    grammar json_schema bad_words stop_token_ids samplers reasoning_format provider transforms"""
_OF_OTHER_ROUTES = """
    encoding_format input_type query documents size quality style background moderation
    output_format voice stream_format language chunking_strategy timestamp_granularities
    keywords languages known_speaker_names known_speaker_references"""
_KNOWN = frozenset(
    f"{_OF_CHAT} {_OF_RESPONSES} {_OF_MESSAGES} {_OF_OPEN_SERVERS} {_OF_OTHER_ROUTES}".split()
)
# These hold the client's own data, or a description of it, which the upstream does not look up.
_DATA = frozenset(
    """cag metadata client_metadata parameters input_schema output_schema schema json_schema
    guided_json input_examples arguments action env annotations citations documents logit_bias""".split()
)
_NAMES_SOMETHING = re.compile(
    r"(.*_)?(ids?|uuid)(_.*)?|.*[a-z]Ids?|models?|conversation|container|cached_?[cC]ontent"
)
_WITHIN_THE_REQUEST = {"call_id", "tool_call_id", "tool_use_id", "caller_id", "stop_token_ids"}
# In these, an `id` pairs a call with its result, or comes with the content that it names.
_FIELDS_WITH_IDS = ("tool_calls", "reasoning_details")
_BLOCKS_WITH_IDS = ("tool_use", "server_tool_use")
_ADDRESS = re.compile(r"(.*_)?ur[li]|.*Ur[li]|file|file_data")
_INLINE = re.compile(r"data:|[A-Za-z0-9+/\s]{64,}+=*$")
# Those that the client runs, and those that read only the public web.
_TOOLS = re.compile(
    r"function|custom|namespace|(local_)?shell|apply_patch"
    r"|(web_search|web_fetch|tool_search|computer|bash|text_editor|memory)(_.*)?"
)
_QWENS_FILE = "fileid://"  # as a message's text


def require_own(body: dict[str, Any], settings: ModelSettings) -> None:
    hosts = [each.host for each in settings.chain]
    for name, value in body.items():
        if name == "model" or name in settings.tenant_fields or _is_empty(value):
            continue
        is_unknown = name not in _KNOWN and not isinstance(value, int | float)
        is_kept_there = name == "background" and value is True
        found = name if is_unknown or is_kept_there else next(_references(name, value, hosts), None)
        if found:
            raise ApiError(
                403,
                f"A tenant's key may not send {found[:100]!r}, which could reach what others keep "
                "at the upstream. Send the content itself, or use an admin key. The operator can "
                "allow a field in model.tenant_fields.",
                code="not_for_tenants",
                param=name[:100],
            )


def _references(name: str, value: Any, hosts: list[str]) -> Iterator[str]:
    if name in _DATA or name in _WITHIN_THE_REQUEST or _is_empty(value):
        return
    if _NAMES_SOMETHING.fullmatch(name):
        yield name
    elif isinstance(value, str):
        if value.startswith(_QWENS_FILE) or (_ADDRESS.fullmatch(name) and _is_inside(value, hosts)):
            yield f"{name}: {value}"
    elif isinstance(value, list):
        for each in value:
            yield from _references(name, each, hosts)
    elif isinstance(value, dict):
        kind = str(value.get("type") or "custom")
        if name in ("tools", "definition") and not _TOOLS.fullmatch(kind):
            yield kind
        is_a_call = name in _FIELDS_WITH_IDS or (name == "content" and kind in _BLOCKS_WITH_IDS)
        for inner, each in value.items():
            if not (is_a_call and inner in ("id", "input")):
                yield from _references(inner, each, hosts)


def _is_inside(address: str, hosts: list[str]) -> bool:
    """Whether the upstream would fetch it with its account's rights, as from a bucket or a disk."""
    if address.startswith(("http://", "https://")):
        return any(host in unquote(address).lower() for host in hosts if host)
    return not _INLINE.match(address)


def _is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})
