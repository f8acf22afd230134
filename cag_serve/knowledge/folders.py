"""Keeps the knowledge base in step with the source folders."""

import asyncio
import hashlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from watchfiles import awatch

from cag_serve.errors import StartError
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.readers import READERS
from cag_serve.knowledge.revisions import Revision
from cag_serve.settings import Settings
from cag_serve.store.schema import documents
from cag_serve.store.store import Store
from cag_serve.text.files import Unreadable
from cag_serve.workers import for_misses

log = logging.getLogger(__name__)

READER_VERSION = 1  # raise it when reading or chunking changes, and files are read again
SLOW_READ = 0.8  # seconds; past this a changed file's old text is withdrawn first


@dataclass(frozen=True, slots=True)
class SourceFile:
    path: Path
    collection: str
    digest: str


class Folders:
    def __init__(self, settings: Settings, knowledge: KnowledgeBase, store: Store) -> None:
        self.skipped: dict[str, str] = {}  # why each unreadable file was
        self.changed = asyncio.Event()
        self._roots = [source.resolve() for source in settings.knowledge.sources]
        self._data_dir = settings.data_dir.resolve()
        self._types, self._max_bytes = settings.knowledge.types, settings.limits.document_bytes
        self._knowledge, self._store = knowledge, store
        self._digests: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._syncing = asyncio.Lock()

    def check(self) -> None:
        for root in self._roots:
            if not root.exists():
                raise StartError(f"knowledge.sources: {root} does not exist")
            if root.is_file() and root.suffix.lower() not in READERS:
                raise StartError(f"knowledge.sources: {root} is none of {', '.join(READERS)}")

    async def watch(self) -> None:
        # Editors save by renaming, so a single file is watched through its folder.
        folders = {root if root.is_dir() else root.parent for root in self._roots}
        if not folders:
            return

        def counts(_: object, path: str) -> bool:
            file = Path(path)
            inside = any(map(file.is_relative_to, self._roots))
            return inside and not file.is_relative_to(self._data_dir)

        async for _ in awatch(*folders, watch_filter=counts, debounce=200, step=30):
            self.changed.set()

    async def sync(self) -> None:
        async with self._syncing:
            files = await for_misses.run(self._list)
            rows = await self._store.rows(select(documents.c.id, documents.c.origin, documents.c.digest))
            known = {row.id: row.digest for row in rows}
            gone = [r.id for r in rows if r.origin == "file" and r.digest and r.id not in files]
            due = {id: file for id, file in files.items() if known.get(id) != file.digest}
            self.skipped = {id: why for id, why in self.skipped.items() if id in files}
            if gone or due:
                log.info("Reading %d changed files; %d are gone", len(due), len(gone))
                await self._apply(due, [Revision(id, "file") for id in gone])

    async def _apply(self, due: dict[str, SourceFile], ready: list[Revision]) -> None:
        in_use = self._knowledge.corpus.documents
        order = sorted(due, key=lambda id: (id not in in_use, due[id].path.suffix != ".md"))
        waiting = dict.fromkeys(order)

        def read_all() -> None:
            for id in order:
                ready.append(self._read(id, due[id]))
                del waiting[id]

        reading = for_misses.run(read_all)
        await asyncio.wait([reading], timeout=SLOW_READ)
        if not reading.done():
            withdrawn = [Revision(id, "file") for id in list(waiting) if id in in_use]
            so_far = list(ready)
            await self._knowledge.revise(withdrawn + so_far)
            await reading
            ready = ready[len(so_far) :]
        reading.result()
        for start in range(0, len(ready), 200):
            await self._knowledge.revise(ready[start : start + 200])

    def _read(self, id: str, file: SourceFile) -> Revision:
        try:
            if file.path.stat().st_size > self._max_bytes:
                raise Unreadable(f"it is larger than limits.document_bytes ({self._max_bytes})")
            content = READERS[file.path.suffix.lower()](file.path.read_bytes())
            revision = Revision.of(
                id, "file", content, self._types, collection=file.collection, digest=file.digest
            )
        except Exception as error:  # each format's parser has failures of its own
            self.skipped[id] = str(error) or type(error).__name__
            log.warning("Skipped %s: %s", id, self.skipped[id])
            return Revision(id, "file", digest=file.digest)
        self.skipped.pop(id, None)
        return revision

    def _list(self) -> dict[str, SourceFile]:
        files: dict[str, SourceFile] = {}
        for root in self._roots:
            for path in [root] if root.is_file() else _walk(root):
                id = path.name if path == root else path.relative_to(root).as_posix()
                id = id.encode(errors="replace").decode()
                while id in files:  # the same path under another source
                    id = f"{root.parent.name if path == root else root.name}/{id}"
                if digest := self._digest(path, root.stem):
                    files[id] = SourceFile(path, root.stem, digest)
        return files

    def _digest(self, path: Path, collection: str) -> str | None:
        try:
            status = path.stat()
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
            if self._digests.get(path, (None,))[0] != stamp:
                rules = repr((READER_VERSION, collection, self._types, self._max_bytes))
                with path.open("rb") as file:
                    content = hashlib.sha256(rules.encode() + file.read(self._max_bytes + 1))
                self._digests[path] = stamp, content.hexdigest()
        except FileNotFoundError:
            return None
        except OSError:
            return "unreadable"
        return self._digests[path][1]


def _walk(root: Path) -> Iterator[Path]:
    """Leaves out hidden files, Office's lock files, and links that lead out of the folder."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names)):
            if path.suffix.lower() in READERS and not path.name.startswith((".", "~$")):
                if path.is_file() and (not path.is_symlink() or path.resolve().is_relative_to(root)):
                    yield path
