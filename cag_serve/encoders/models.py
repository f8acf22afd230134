"""Loads the small models that the settings name."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from cachetools import TTLCache

from cag_serve.core.errors import StartError, Unavailable
from cag_serve.core.vectors import Vectors
from cag_serve.core.workers import Pool
from cag_serve.encoders.base import Encoder, Kind
from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.entailment import Entailment
from cag_serve.encoders.loading import converted, has_cuda, identity, load_encoder
from cag_serve.encoders.verifier import StockVerifier, TrainedVerifier, Verifier
from cag_serve.settings import Settings

RETRY_AFTER = 30  # seconds, for a model that could not be loaded


@contextmanager
def _loading(key: str, source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StartError(
            f"{key}: cannot load {source}: {str(error).strip().splitlines()[0]}"
        ) from None


def _load(key: str, source: str, kind: Kind) -> Encoder:
    with _loading(key, source):
        return load_encoder(source, kind)


def encoder_sources(settings: Settings, for_documents: bool = True) -> dict[str, str]:
    """The encoders in use, by the key that names each."""
    named: dict[str, str | None] = {
        "cache.embedder": settings.cache.embedder,
        "cache.judge": settings.cache.judge,
        "cache.verifier": verifier_source(settings),
    }
    if for_documents:
        named["knowledge.embedder"] = settings.knowledge.embedder
        named["knowledge.reranker"] = settings.knowledge.reranker
        named["knowledge.multilingual_reranker"] = multilingual_source(settings)
    return {key: source for key, source in named.items() if source}


def convert_all(settings: Settings, for_documents: bool = True) -> None:
    for key, source in encoder_sources(settings, for_documents).items():
        with _loading(key, source):
            converted(source, "embedding" if key.endswith(".embedder") else "classifier")


def load_embedder(settings: Settings) -> Embedder:
    source = settings.cache.embedder
    return Embedder(_load("cache.embedder", source, "embedding"), identity(source))


def multilingual_source(settings: Settings) -> str | None:
    """`reranker: null` turns both rerankers off."""
    return settings.knowledge.reranker and settings.knowledge.multilingual_reranker


class DocumentModels:
    """The embedder and rerankers of documents, each fetched and loaded when first needed.

    Plain chat needs none, and English no multilingual reranker. Call them off the event loop.
    """

    def __init__(self, settings: Settings) -> None:
        self.identity = identity(settings.knowledge.embedder)
        self._settings = settings
        self._one_load = threading.Lock()
        self._failures: TTLCache[str, str] = TTLCache(maxsize=3, ttl=RETRY_AFTER)

    @cached_property
    def embedder(self) -> Embedder:
        source = self._settings.knowledge.embedder
        return Embedder(self._load("embedder", source, "embedding"), self.identity)

    @cached_property
    def reranker(self) -> Encoder | None:
        source = self._settings.knowledge.reranker
        return self._load("reranker", source, "classifier") if source else None

    @cached_property
    def multilingual_reranker(self) -> Encoder | None:
        source = multilingual_source(self._settings)
        return self._load("multilingual_reranker", source, "classifier") if source else None

    def prepare(self) -> None:
        """Loads what every search needs, so that a bad name stops the start."""
        _ = self.embedder, self.reranker
        if (source := multilingual_source(self._settings)) and not has_cuda():
            with _loading("knowledge.multilingual_reranker", source):
                converted(source, "classifier")

    def knows_script(self, text: str) -> bool:
        return self.embedder.knows_script(text)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self.embedder.embed(texts)

    def _load(self, key: str, source: str, kind: Kind) -> Encoder:
        with self._one_load:  # questions that come together would each load a copy
            if not (failure := self._failures.get(key)):
                try:
                    return _load(f"knowledge.{key}", source, kind)
                except StartError as error:
                    failure = self._failures[key] = str(error)
        raise Unavailable(failure, retry_after=str(RETRY_AFTER))


def load_entailment(
    settings: Settings, key: str = "judge", source: str | None = None
) -> Entailment:
    try:
        return Entailment(_load(f"cache.{key}", source or settings.cache.judge, "classifier"))
    except ValueError as error:
        raise StartError(f"cache.{key}: {error}") from None


def verifier_source(settings: Settings) -> str:
    """The configured verifier, else the one that `make verifier` left, else the judge's model."""
    trained = settings.trained_verifier
    return settings.cache.verifier or (str(trained) if trained.is_dir() else settings.cache.judge)


def load_verifier(settings: Settings, judge: Entailment) -> Verifier:
    source = verifier_source(settings)
    if source == settings.cache.judge:
        return StockVerifier(judge)
    encoder = _load("cache.verifier", source, "classifier")
    if len(encoder.labels) == 1:
        return TrainedVerifier(encoder)
    return StockVerifier(load_entailment(settings, "verifier", source))


class VerifierInUse:
    """The verifier, which a newly trained one replaces while the server runs."""

    def __init__(self, settings: Settings, judge: Entailment) -> None:
        self._settings = settings
        self._judge = judge
        self._judge_name = identity(settings.cache.judge)
        self.name = identity(verifier_source(settings))
        self.model = load_verifier(settings, judge)

    @property
    def is_given(self) -> bool:
        """Trained or configured. The judge's own model adds nothing to the votes."""
        return self.name != self._judge_name

    async def take_up_newer(self, pool: Pool) -> bool:
        name = identity(verifier_source(self._settings))
        if name == self.name:
            return False
        self.model = await pool.run(load_verifier, self._settings, self._judge)
        self.name = name
        return True
