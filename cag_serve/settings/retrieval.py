"""How passages are found and answered from. These keys stand under `knowledge`."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from cag_serve.settings.base import Section
from cag_serve.text.language import odds_of

NotBlank = Annotated[str, Field(pattern=r"\S")]


class RetrievalSettings(Section):
    embedder: str = "ibm-granite/granite-embedding-107m-multilingual"
    reranker: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2"
    multilingual_reranker: str | None = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    passage_tokens: int | None = Field(default=None, ge=100)  # None: by the size of the library
    top_k: int | None = Field(default=None, ge=1)
    quote: bool | Literal["auto"] = "auto"  # auto: where the model runs on this machine's CPU
    min_relevance: float = -5.0  # of a passage that is quoted
    about: NotBlank | None = None
    handover: NotBlank | None = None
    prompt: NotBlank | None = None
    refusal: NotBlank | dict[str, NotBlank] = {}  # for every asker, or by language code

    @field_validator("refusal")
    @classmethod
    def _languages_are_known(cls, refusal: str | dict[str, str]) -> str | dict[str, str]:
        for language in refusal if isinstance(refusal, dict) else ():
            try:
                odds_of(language, "")
            except KeyError:
                raise ValueError(f"{language!r} is no language code, such as en or de") from None
        return refusal
