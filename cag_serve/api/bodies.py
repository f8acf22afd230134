"""The bodies of the routes under /cag."""

from datetime import UTC, datetime
from typing import Annotated, Any, Self

from fastapi import Query
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    ValidationError,
    model_validator,
)

from cag_serve.cache.admission import is_visible
from cag_serve.core.errors import BadRequest
from cag_serve.operating.editing.homes import Width
from cag_serve.settings.access import Money
from cag_serve.settings.base import Tenant

Text = Annotated[str, Field(min_length=1)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
OfTenant = Annotated[Tenant | None, Query()]
Moment = Annotated[
    datetime, Field(strict=False), AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC))
]


def origin_of(address: str) -> str:
    """As a browser writes it in `Origin`."""
    refusal = ValueError("give a scheme and a host, as https://example.com, with no path or *")
    try:
        url = HttpUrl(address)
    except ValidationError:
        raise refusal from None
    if url.path != "/" or url.query or url.fragment or url.username or "*" in address:
        raise refusal
    return str(url).removesuffix("/")


def _visible(text: str) -> str:
    if not is_visible(text):
        raise BadRequest("An answer cannot be blank.", param="answer")
    return text


AnswerText = Annotated[Text, AfterValidator(_visible)]
Origin = Annotated[str, Field(max_length=300), AfterValidator(origin_of)]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class DocumentBody(Closed):
    text: str
    title: str | None = Field(default=None, max_length=1000)
    url: str | None = Field(default=None, max_length=2000)
    type: str | None = None
    collection: Text | None = None
    tenants: list[str] | None = None
    version: str | None = Field(default=None, max_length=1000)


class InvalidateBody(Closed):
    entry_id: Text | None = None
    source: Text | None = None
    prefix: Text | None = None
    all: bool = False

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if len(self.model_dump(exclude_defaults=True)) != 1:
            raise ValueError("give exactly one of entry_id, source, prefix, or all: true")
        return self


class SearchBody(Closed):
    query: Text = Field(max_length=1 << 20)
    collections: list[str] | None = None


class QuestionsBody(Closed):
    document: str
    count: int = Field(default=3, ge=1, le=50)


class FeedbackBody(Closed):
    completion_id: str
    correct: bool
    comment: str | None = Field(default=None, max_length=2000)


class KeyBody(Closed):
    tenant: Tenant
    name: str | None = Field(default=None, max_length=200)
    collections: list[Text] | None = Field(default=None, min_length=1, max_length=100)
    origins: list[Origin] | None = Field(default=None, min_length=1, max_length=100)
    expires: Moment | None = None
    spend_per_day: Money | None = None


class VerdictBody(Closed):
    correct: bool
    incomplete: bool = Field(default=False, description="Right, but the question needs more.")


class PinningBody(Closed):
    narrow: bool = Field(default=False, description="Only for requests just like its own.")
    wide: bool = Field(default=False, description="Whatever the system prompt and the history.")

    @model_validator(mode="after")
    def _has_one_width(self) -> Self:
        if self.narrow and self.wide:
            raise ValueError("a pin cannot be both narrow and wide")
        return self

    @property
    def width(self) -> Width:
        if self.narrow:
            return "narrow"
        return "wide" if self.wide else "as asked"


class CorrectionBody(PinningBody):
    answer: AnswerText = Field(validation_alias=AliasChoices("answer", "text"))
    all_wordings: bool = False


class PreviewBody(PinningBody):
    answer: AnswerText | None = Field(default=None, description="Absent for a drop.")
    all_wordings: bool = False


class EraseBody(Closed):
    tenant: Tenant
    user: Text | None = None

    @model_validator(mode="after")
    def _names_its_user(self) -> Self:
        """A script whose variable is not set must not erase everyone."""
        if self.user is None and "user" in self.model_fields_set:
            raise ValueError("user is null; to erase the whole tenant, leave it out")
        return self


class AskingBody(Closed):
    tenant: Tenant = "default"
    request: dict[str, Any] = Field(description="A chat completion's body.")


class ExplainBody(AskingBody):
    check: bool = False
    cache_control: str | None = Field(default=None, max_length=1000, pattern=r"^[ -~]*$")


class CuratedBody(AskingBody, PinningBody):
    answer: AnswerText
    preview: bool = Field(default=False, description="Says whom it would reach, and pins nothing.")
