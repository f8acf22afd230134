"""Lists and reads the files in the source folders, and knows where they are published."""

import hashlib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from cag_serve.core.errors import StartError
from cag_serve.knowledge import readers
from cag_serve.knowledge.patterns import Folder, matches
from cag_serve.knowledge.readers.formats import FORMATS, format_of
from cag_serve.knowledge.revisions import EXCLUDED, Revision, web_address
from cag_serve.knowledge.walking import FoundFile, walk
from cag_serve.settings import Settings
from cag_serve.settings.knowledge import PAGE
from cag_serve.text.files import Unreadable

log = logging.getLogger(__name__)

READER_VERSION = 7  # raise it when reading or chunking changes, and files are read again
NO_DIGEST = "unreadable"  # of a file that cannot be opened
MAX_NAMED = 1000  # skipped files

Stamp = tuple[int, ...]  # changes whenever a file does

BUILT_INTO_PAGES = (".md", ".markdown", ".mdx", ".rst")
FRONT_PAGES = ("index", "readme")


@dataclass(frozen=True, slots=True)
class SourceFile:
    path: str
    collection: str
    other_paths: tuple[str, ...]  # whose source types hold for it, beside those of its id
    url: str | None  # where it is published
    digest: str = NO_DIGEST  # of its content and, after a colon, of how it is read


class SourceFiles:
    def __init__(self, settings: Settings) -> None:
        # Links are followed anew at each listing, since a deployment may point them elsewhere.
        self.roots = [Path(os.path.abspath(source)) for source in settings.knowledge.paths]
        self.listed: dict[str, SourceFile] = {}  # the last listing
        self.paths_seen: set[str] = set()  # in the last listing, whether or not they are read
        self._problems: dict[str, dict[str, str]] = {}  # a file's own, or its members', by its id
        self._passed_over: dict[str, str] = {}  # in the last listing, without being opened
        self._data_dir = str(settings.data_dir)
        self._types = settings.knowledge.types
        self._settings = settings.knowledge
        of_types = [pattern for kind in self._types.values() for pattern in kind.paths]
        self._patterns = [*of_types, *self._settings.exclude]
        self._max_bytes = settings.limits.document_bytes
        self._rules = repr((READER_VERSION, self._types, self._max_bytes, self._settings.exclude))
        self._hashes: dict[Stamp, str] = {}  # of the last listing; one runs at a time
        for root in self.roots:
            if not root.exists():
                raise StartError(f"knowledge.sources: {root} does not exist")
            if root.is_file() and not format_of(root.name):
                raise StartError(f"knowledge.sources: {root} is none of {', '.join(FORMATS)}")

    @property
    def problems(self) -> dict[str, str]:
        """Why each file that was meant to be indexed is not."""
        return {id: why for each in self._problems.values() for id, why in each.items()}

    @property
    def skipped(self) -> dict[str, str]:
        """Why each file is not indexed. Those that were meant to be come first."""
        reasons = self.problems | self._passed_over
        named = dict(islice(reasons.items(), MAX_NAMED))
        if len(reasons) > MAX_NAMED:
            named["…"] = f"and {len(reasons) - MAX_NAMED} more"
        return named

    def list(self) -> dict[str, SourceFile]:
        files: dict[str, SourceFile] = {}
        hashes: dict[Stamp, str] = {}
        passed_over = {}
        seen: set[str] = set()
        for source, root in zip(self._settings.paths, self.roots):
            is_file = root.is_file()
            folder = Folder(source.parent if is_file else source)
            itself = FoundFile(str(root), root.name, root.name)
            for found in [itself] if is_file else walk(str(root), self._data_dir):
                id = _as_text(found.name)
                paths = folder.paths_of({found.name, found.real_name}, self._patterns)
                paths = set(map(_as_text, paths))
                seen |= paths
                is_excluded = matches(self._settings.exclude, [*paths])
                if problem := EXCLUDED if is_excluded else found.problem:
                    passed_over[id] = problem
                    continue
                template = self._settings.urls.get(source)
                url = template and public_address(template, id)
                while id in files:  # the same path under another source
                    id = f"{_as_text(folder.name)}/{id}"
                others = tuple(sorted(paths - {id}))
                file = SourceFile(found.path, _as_text(root.stem), others, url)
                try:
                    digest = self._digest(self._hash(found.path, hashes), file)
                except FileNotFoundError:
                    continue
                except OSError:
                    digest = NO_DIGEST
                files[id] = replace(file, digest=digest)
        self.paths_seen = seen
        self.listed = files
        self._hashes = hashes
        if new := sorted(passed_over.keys() - self._passed_over.keys()):
            log.warning("Skipped %s: %s (%d such in all)", new[0], passed_over[new[0]], len(new))
        self._passed_over = passed_over
        return files

    def read(self, id: str, file: SourceFile, given: dict[str, Any] | None = None) -> Revision:
        """`given` is the access that a PUT has given it."""
        access: dict[str, Any] = {"collection": file.collection} | (given or {})
        digest = NO_DIGEST
        try:
            data = self._bytes(file.path)
            # Of what was read, which may no longer be what was listed.
            digest = self._digest(_sha256(data), file)
            if len(data) > self._max_bytes:
                raise Unreadable(f"it is larger than limits.document_bytes ({self._max_bytes})")
            content = readers.read(data, id)
            if file.url and not web_address(str(content.fields.get("url"))):
                content = replace(content, fields=content.fields | {"url": file.url})
            revision = Revision.of(
                id,
                "file",
                content,
                self._types,
                other_paths=file.other_paths,
                exclude=self._settings.exclude,
                digest=digest,
                **access,
            )
            # Under this origin an archive is read at each start, which names its members again.
            return replace(revision, origin="unreadable") if revision.skipped else revision
        except Exception as error:  # each format's parser has failures of its own
            problem = _as_text(str(error)) or type(error).__name__
            return Revision(id, "unreadable", digest=digest, problem=problem)

    def note_problems(self, revisions: Iterable[Revision]) -> None:
        for revision in revisions:
            self._problems.pop(revision.id, None)
            if revision.problem:
                log.warning("Skipped %s: %s", revision.id, revision.problem)
                self._problems[revision.id] = {revision.id: revision.problem}
            elif revision.skipped:
                self._problems[revision.id] = revision.skipped

    def has_content(self, file: SourceFile, digest: str) -> bool:
        """Whether it holds what it held when it had `digest`, however it was read then."""
        if ":" in digest or NO_DIGEST in (digest, file.digest):
            return content_of(digest) == content_of(file.digest)
        # The first version of the readers hashed the rules and the content as one.
        rules = repr((1, file.collection, self._types, self._max_bytes))
        return digest == _sha256(rules.encode() + self._bytes(file.path))

    def _hash(self, path: str, hashes: dict[Stamp, str]) -> str:
        stamp = stamp_of(path)
        hashes[stamp] = self._hashes.get(stamp) or _sha256(self._bytes(path))
        return hashes[stamp]

    def _digest(self, content_hash: str, file: SourceFile) -> str:
        reading = f"{self._rules}{file.collection}{file.other_paths}{file.url}"
        return f"{content_hash}:{_sha256(reading.encode())}"

    def _bytes(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read(self._max_bytes + 1)


def content_of(digest: str) -> str:
    """The part of a file's digest that does not depend on how it is read."""
    return digest.partition(":")[0]


def stamp_of(path: str | Path) -> Stamp:
    status = os.stat(path)
    changes = (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    return hash(path), status.st_dev, status.st_ino, *changes


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _as_text(name: str) -> str:
    """A file's name need not be UTF-8."""
    return name.encode(errors="replace").decode()


def public_address(template: str, name: str) -> str:
    """Any other file than a page's source keeps its name, as site generators copy it."""
    base, is_built, ending = template.partition(PAGE)
    path = PurePosixPath(name)
    if not is_built or path.suffix.lower() not in BUILT_INTO_PAGES:
        return f"{base.rstrip('/')}/{quote(name)}"
    page = path.with_suffix("")
    if page.name.lower() in FRONT_PAGES and not ending.startswith("."):
        if not page.parent.name:
            return base
        page = page.parent
    return f"{base}{quote(str(page))}{ending}"
