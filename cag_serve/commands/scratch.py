"""The real service on a store of its own, for commands that try a config out."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from threadpoolctl import threadpool_limits

from cag_serve.encoders import models
from cag_serve.encoders.embedder import Embedder
from cag_serve.engines.base import Engine
from cag_serve.service import Service
from cag_serve.settings import Settings
from cag_serve.settings.access import AuthSettings
from cag_serve.snapshot.merge import import_snapshot


def in_folder(settings: Settings, folder: str) -> Settings:
    """Cut off from all that a running server owns: its store, archive, Kafka group and limits."""
    cache = {
        "verifier": models.verifier_source(settings),
        "shadow": False,
        "train_after": None,
        "archive": None,
    }
    apart = {
        "data_dir": Path(folder),
        "database_url": None,
        "replicas": 1,
        "auth": AuthSettings(),
        "cache": settings.cache.model_copy(update=cache),
        "knowledge": settings.knowledge.model_copy(update={"kafka": None}),
    }
    return settings.model_copy(update=apart)


@asynccontextmanager
async def scratch_service(
    settings: Settings,
    engine: Engine | None = None,
    clock: Callable[[], float] = time.time,
    embedder: Embedder | None = None,
    checker: Engine | None = None,
    snapshot: str | None = None,
) -> AsyncIterator[Service]:
    """It is ready once the checker has sat its exam, however long that takes."""
    # The matrices are tiny, and more threads would only spin.
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1, "blas"):
        settings = in_folder(settings, folder)
        if snapshot:
            await asyncio.to_thread(import_snapshot, snapshot, settings.database)
        service = await Service(settings, engine, clock, embedder, checker).start()
        try:
            await service.matching.exam.first_try.wait()
            yield service
        finally:
            await service.close()
