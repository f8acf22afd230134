"""Where documents come from."""

import base64
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator
from yarl import URL

from cag_serve.settings.base import Seconds, Section, from_environment
from cag_serve.settings.retrieval import RetrievalSettings

COLUMN = re.compile(r"\{(\w+)\}")  # in a table's templates
PAGE = "{page}"  # in a folder's public address
SECRET_BYTES = range(24, 65)  # what Standard Webhooks allows

ColumnType = Annotated[
    str, Field(pattern=r"^(plain|date|(time|timestamp)_(ms|us|ns)|decimal\(\d{1,3}\))$")
]
PublicAddress = Annotated[str, Field(pattern=r"^https?://[^\s{}]+(\{page\}[^\s{}]*)?$")]


class Address(Section):
    """A source on another machine. Its user, password and query may be secret."""

    url: SecretStr

    @model_validator(mode="after")
    def _can_be_polled(self) -> Self:
        try:
            url = URL(self.url.get_secret_value())
        except ValueError:  # whose message may quote the password
            raise ValueError("a URL is malformed") from None
        if url.scheme not in ("http", "https", "s3") or not url.host:
            raise ValueError("a URL must start with http://, https:// or s3://, and a host")
        if self.is_bucket and "@" in urlsplit(self.url.get_secret_value()).netloc:
            raise ValueError("an s3:// address takes its keys from the AWS variables")
        return self

    @property
    def is_bucket(self) -> bool:
        return self.url.get_secret_value().lower().startswith("s3://")

    @property
    def name(self) -> str:
        """What may be shown and stored."""
        url = self.url.get_secret_value()
        return url if self.is_bucket else str(URL(url).with_user(None).with_query(None))


class SourceType(Section):
    paths: list[str] = []
    max_age: Seconds | None = None
    version_field: str = "version"
    serve_stale: bool = False
    draft: bool = False
    tenants: list[str] | None = None
    # Not in its repr or dump, whose stored hashes tell whether files and answers are current.
    may_be_empty: bool = Field(default=False, repr=False, exclude=True)


class TableMapping(Section):
    id: str
    text: str | None = None
    title: str | None = None
    type: str | None = None
    collection: str = "default"
    tenants: list[str] | None = None
    key: list[str] = []
    columns: dict[str, ColumnType] = {}  # for events that carry no schema


class KafkaSettings(Section):
    brokers: str
    topics: Annotated[list[str], Field(min_length=1)]
    group: str
    options: dict[str, str | int | bool] = Field({}, repr=False)
    options_env: dict[str, str] = {}

    @model_validator(mode="after")
    def _variables_are_set(self) -> Self:
        self.all_options()
        return self

    def all_options(self) -> dict[str, str | int | bool]:
        secrets = {option: from_environment(name) for option, name in self.options_env.items()}
        return self.options | secrets


class KnowledgeSettings(RetrievalSettings):
    sources: list[Path | Address] = [Path("docs")]
    exclude: list[Annotated[str, Field(min_length=1)]] = []
    urls: dict[Path, PublicAddress] = {}  # by source
    poll_every: Seconds = 300
    types: dict[str, SourceType] = {}
    tables: dict[str, TableMapping] = {}
    webhook_secret_env: str | None = None
    kafka: KafkaSettings | None = None

    @field_validator("sources", mode="before")
    @classmethod
    def _urls_as_addresses(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        return [
            Address(url=SecretStr(each)) if isinstance(each, str) and "://" in each else each
            for each in given
        ]

    @field_validator("webhook_secret_env")
    @classmethod
    def _holds_a_secret(cls, name: str | None) -> str | None:
        if name:
            _webhook_secret(name)
        return name

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if len({address.name for address in self.addresses}) < len(self.addresses):
            raise ValueError("two sources differ at most in their user or query")
        if unknown := self.urls.keys() - set(self.paths):
            raise ValueError(f"urls: {min(unknown)} is not written so in sources")
        for name, table in self.tables.items():
            if is_mistaken_type(table.type, self.types):
                raise ValueError(f"tables.{name}.type: {table.type!r} is not one of types")
        if self.kafka and not self.tables:
            raise ValueError("kafka needs tables, which map its events to documents")
        return self

    @property
    def expects_documents(self) -> bool:
        return bool(self.sources or self.tables)

    @property
    def paths(self) -> list[Path]:
        return [source for source in self.sources if not isinstance(source, Address)]

    @property
    def addresses(self) -> list[Address]:
        return [source for source in self.sources if isinstance(source, Address)]

    def webhook_secret(self) -> bytes | None:
        return _webhook_secret(self.webhook_secret_env) if self.webhook_secret_env else None


def is_mistaken_type(name: str | None, types: dict[str, SourceType]) -> bool:
    """Where types name tenants, an unknown one may have been meant to."""
    is_unknown = bool(name) and name not in types
    return is_unknown and any(kind.tenants is not None for kind in types.values())


def _webhook_secret(variable: str) -> bytes:
    encoded = from_environment(variable).strip().removeprefix("whsec_")
    try:
        secret = base64.b64decode(encoded, validate=True)
    except ValueError:
        secret = b""
    if len(secret) not in SECRET_BYTES:
        raise ValueError(f"{variable} must hold 24 to 64 bytes, in base64")
    return secret
