"""An entry as one object: the rows of its wordings and their answers, in JSON."""

import base64
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, select

from cag_serve.core.reply import Answer
from cag_serve.core.request import Request
from cag_serve.core.vectors import Vectors, unpack
from cag_serve.entries.answers import request_from
from cag_serve.entries.entry import Setup, Wording
from cag_serve.entries.rows import wording_of
from cag_serve.store.schema import answers, wordings


class Item(NamedTuple):
    wording: Wording
    vector: Vectors | None
    answer: Answer
    request: Request | None


def pack_entry(connection: Connection, ids: list[int]) -> bytes:
    joined = wordings.join(answers, wordings.c.id == answers.c.id)
    query = select(wordings, answers.c.answer, answers.c.request).select_from(joined)
    rows = connection.execute(query.where(wordings.c.id.in_(ids), wordings.c.status == "live"))
    return orjson.dumps(
        [{str(name): value for name, value in row._asdict().items()} for row in rows],
        lambda vector: base64.b64encode(vector).decode(),
    )


def unpack_entry(data: bytes, embedder: str, setup: Setup) -> list[Item]:
    """Nothing of an object that is damaged, or that another setup wrote."""
    items = []
    try:
        for row in orjson.loads(data):
            is_usable = row["vector"] and row["embedder"] == embedder
            vector = unpack([base64.b64decode(row["vector"])])[0] if is_usable else None
            request = request_from(row["request"], row["tenant"])
            wording = wording_of(row)
            if row["maker"] != setup.maker_of(wording):
                return []
            items.append(Item(wording, vector, Answer.from_json(row["answer"]), request))
        return items if all(item.answer.digest == item.wording.digest for item in items) else []
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
