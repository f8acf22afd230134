"""The objects under an s3:// prefix."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import closing
from typing import Any

from botocore.exceptions import ConnectionError as NoConnection

from cag_serve.knowledge.readers.formats import UNKNOWN_FORMAT, format_of, is_hidden
from cag_serve.knowledge.remote.findings import (
    Failed,
    Fetched,
    Finding,
    Gone,
    SourceDown,
    Unchanged,
    Validators,
    too_large,
)
from cag_serve.settings.knowledge import Address
from cag_serve.store import objects

MAX_OBJECTS = 100_000
LISTED_AT_ONCE = 1000


class Bucket:
    def __init__(self, address: Address, max_bytes: int) -> None:
        self.name = address.name
        self._bucket, self._prefix = objects.split(self.name)
        self.collection = self._prefix.rstrip("/").rpartition("/")[2] or self._bucket
        self._max_bytes = max_bytes
        self._client = objects.connect(f"knowledge.sources: {self.name}")

    async def poll(self, known: Mapping[str, Validators]) -> AsyncGenerator[Finding]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=self._prefix, PaginationConfig={"PageSize": LISTED_AT_ONCE}
        )
        unread = iter(pages)
        count = 0
        try:
            while page := await asyncio.to_thread(next, unread, None):
                for listed in filter(self._is_wanted, page.get("Contents", [])):
                    count += 1
                    if count > MAX_OBJECTS:
                        raise SourceDown(f"only its first {MAX_OBJECTS} objects are read")
                    id = f"s3://{self._bucket}/{listed['Key']}"
                    if known.get(id) == {"ETag": listed["ETag"]}:
                        yield Unchanged(id)
                    else:
                        yield await asyncio.to_thread(self._fetch, id, listed["Key"])
        except objects.ERRORS as error:
            raise SourceDown(objects.cause(error)) from None

    def _is_wanted(self, listed: dict[str, Any]) -> bool:
        """As in a folder: `docs` does not take in `docs-internal`, nor hidden files."""
        key = listed["Key"]
        is_inside = key == self._prefix or key.startswith(self._folder)
        is_visible = not any(map(is_hidden, self._path(key).split("/")))
        return is_inside and is_visible and not key.endswith("/")

    @property
    def _folder(self) -> str:
        return self._prefix and self._prefix.removesuffix("/") + "/"

    def _path(self, key: str) -> str:
        return key.rpartition("/")[2] if key == self._prefix else key.removeprefix(self._folder)

    def _fetch(self, id: str, key: str) -> Finding:
        try:
            return self._download(id, key)
        except NoConnection:
            raise
        except objects.ERRORS as error:
            cause = objects.cause(error)
            return Gone(id) if cause == "NoSuchKey" else Failed(id, cause)

    def _download(self, id: str, key: str) -> Fetched:
        reply = self._client.get_object(Bucket=self._bucket, Key=key)
        paths = (self._path(key), key)
        validators = {"ETag": reply["ETag"]}
        content_type = reply.get("ContentType")
        with closing(reply["Body"]) as body:
            if not format_of(key, content_type):
                return Fetched(id, paths, validators, problem=UNKNOWN_FORMAT)
            if reply["ContentLength"] > self._max_bytes:
                return Fetched(id, paths, validators, problem=too_large(self._max_bytes))
            return Fetched(id, paths, validators, content_type, body.read())
