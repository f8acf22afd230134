"""Withholds the files that a rename or a copy may have taken out of their path rule.

A withheld file's row has a mark for its digest, so every replica and restart knows of it.
"""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cag_serve.core.ids import digest_of
from cag_serve.knowledge.files import content_of
from cag_serve.knowledge.patterns import matches
from cag_serve.knowledge.revisions import Revision
from cag_serve.knowledge.source_types import Types

Paths = Sequence[str]  # all that one file goes by, its id first
Originals = dict[str, dict[str, set[str]]]  # by content, the files that held it and their types

_MARK = "moved"
_EMPTY = hashlib.sha256().hexdigest()  # as every new file is for a moment


@dataclass(frozen=True, slots=True)
class Scan:
    files: Mapping[str, Paths]
    seen: Sequence[str]  # all paths, whether or not they are read
    stored: Mapping[str, str]  # the digest of each file that the last scan found
    digests: Mapping[str, str]  # of `files`
    gone: Sequence[Paths]  # of the documents whose files this one lacks


class Moves:
    def __init__(self, types: Types) -> None:
        self._types = {name: kind for name, kind in types.items() if kind.tenants is not None}
        # A mark lapses when its type is changed, since the operator has then decided.
        self._marks = {name: digest_of(repr((name, kind))) for name, kind in self._types.items()}

    @property
    def can_lose_a_rule(self) -> bool:
        return any(kind.paths for kind in self._types.values())

    def withheld(self, scan: Scan) -> list[Revision]:
        marked = {id: self._types_in(digest) for id, digest in scan.stored.items()}
        marked = {id: types for id, types in marked.items() if types}
        open_folders = {f for id in scan.stored.keys() - marked.keys() for f in _folders_of(id)}
        has_news = bool(scan.files.keys() - scan.stored.keys())
        idle, renamed = self._lost_types(scan) if has_news else (set(), set())
        moved_on = set().union(*(marked[id] for id in marked.keys() - scan.files.keys()))
        moved = self._suspects_in_new_folders(scan, open_folders, renamed, moved_on)
        closed: dict[str, set[str]] = {}  # the folders that hold nothing but withheld files
        for id, types in marked.items():
            for folder in set(_folders_of(id)) - open_folders:
                closed.setdefault(folder, set()).update(types)

        revisions = []
        for id, paths in scan.files.items():
            suspects = marked.get(id, set())
            if id not in scan.stored:
                new_folders = set(_folders_of(id)) - open_folders
                inherited = (closed.get(folder, set()) for folder in new_folders)
                suspects = idle.union(moved.get(id, ()), *inherited)
            if lost := [name for name in suspects if not matches(self._types[name].paths, paths)]:
                revisions.append(self._withholding(id, sorted(lost)))
        return revisions

    def _suspects_in_new_folders(
        self, scan: Scan, open_folders: set[str], renamed: set[str], moved_on: set[str]
    ) -> dict[str, set[str]]:
        """For each file there, the types that it may have left."""
        arrivals: dict[str, list[str]] = {}  # the new files, by their outermost new folder
        for id in scan.files.keys() - scan.stored.keys():
            if folder := next((f for f in _folders_of(id) if f not in open_folders), None):
                arrivals.setdefault(folder, []).append(id)
        if not arrivals:
            return {}
        originals = self._originals(scan)
        stayed: set[str] = set()  # the types that still have one of their files
        for files in originals.values():
            stayed.update(*(types for id, types in files.items() if id in scan.files))

        suspects: dict[str, set[str]] = {}
        for ids in arrivals.values():
            still_away = {name for name in moved_on if not self._is_back(name, ids, scan)}
            copied = self._copied_types(ids, originals, stayed, scan)
            suspects |= {id: renamed | still_away | copied.get(id, set()) for id in ids}
        return suspects

    def _originals(self, scan: Scan) -> Originals:
        """The files of the last scan that held what no public file held."""
        paths = {each[0]: each for each in scan.gone} | dict(scan.files)
        found: Originals = {}
        for id in scan.stored.keys() & paths.keys():
            found.setdefault(content_of(scan.stored[id]), {})[id] = self._types_of(paths[id])
        found.pop(_EMPTY, None)
        return {content: files for content, files in found.items() if all(files.values())}

    def _copied_types(
        self, folder: list[str], originals: Originals, stayed: set[str], scan: Scan
    ) -> dict[str, set[str]]:
        """Of a new folder's files that have no type. To move them out of one is to publish them."""
        untyped = [id for id in folder if not self._types_of(scan.files[id])]
        copies = {id: originals.get(content_of(scan.digests[id]), {}) for id in untyped}
        copied = {id: set().union(*files.values()) for id, files in copies.items()}
        has_left = all(scan.files.keys().isdisjoint(files) for files in copies.values())
        is_moved_out = has_left and all(types <= stayed for types in copied.values())
        return {} if is_moved_out else copied

    def _types_of(self, paths: Paths) -> set[str]:
        return {name for name, kind in self._types.items() if matches(kind.paths, paths)}

    def _is_back(self, name: str, folder: list[str], scan: Scan) -> bool:
        """Whether with this new folder's files, each of a type's rules holds again."""
        kind = self._types[name]
        has_its_files = any(matches(kind.paths, scan.files[id]) for id in folder)
        return has_its_files and all(matches([pattern], scan.seen) for pattern in kind.paths)

    def _lost_types(self, scan: Scan) -> tuple[set[str], set[str]]:
        """Those with a rule that now matches nothing, and those that have lost a whole folder."""
        gone = [path for paths in scan.gone for path in paths]
        present = {folder for path in scan.seen for folder in _folders_of(path)} if gone else set()
        idle, renamed = set(), set()
        for name, kind in self._types.items():
            for pattern in kind.paths:
                covered = [path for path in gone if matches([pattern], [path])]
                if covered and not kind.may_be_empty and not matches([pattern], scan.seen):
                    idle.add(name)
                if {_ruled_folder(pattern, path) for path in covered} - present - {""}:
                    renamed.add(name)
        return idle, renamed

    def _types_in(self, digest: str) -> set[str]:
        kind, *marks = digest.split(":")
        return {name for name, mark in self._marks.items() if kind == _MARK and mark in marks}

    def _withholding(self, id: str, types: list[str]) -> Revision:
        problem = (
            f"it may be a file of knowledge.types.{types[0]}, renamed or copied. Move it back,"
            " or change that type's paths. To publish it, move it into a folder that is public"
        )
        digest = ":".join([_MARK, *(self._marks[name] for name in types)])
        return Revision(id, "unreadable", digest=digest, problem=problem)


def _folders_of(path: str) -> Iterator[str]:
    """From the outermost."""
    steps = path.split("/")
    return ("/".join(steps[:length]) for length in range(1, len(steps)))


def _ruled_folder(pattern: str, path: str) -> str:
    """The outermost folder in which the pattern would match this file, or "" if it needs none."""
    name = posixpath.basename(path)
    folders = ("", *_folders_of(path))
    return next((each for each in folders if matches([pattern], [posixpath.join(each, name)])), "")
