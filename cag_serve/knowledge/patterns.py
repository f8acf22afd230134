"""What a path pattern in the settings means: what its writer sees on disk."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

_WILDCARDS = frozenset("*?[")


def matches(patterns: Iterable[str], paths: Sequence[str]) -> bool:
    """`*` crosses folders, and a pattern that matches a folder matches all under it."""
    return any(
        fnmatchcase(unicodedata.normalize("NFC", path), spelling)
        for pattern in patterns
        for spelling in _spellings(pattern)
        for path in paths
    )


class Folder:
    """The names that a source folder goes by."""

    def __init__(self, written: Path) -> None:
        self.name = Path(os.path.abspath(written)).name
        steps = [step for step in Path(os.path.normpath(written)).parts if step != "/"]
        endings = ("/".join(steps[start:]) for start in range(len(steps)))
        self._longer_names = {*endings, os.path.abspath(written), os.path.realpath(written)}

    def paths_of(self, names: Iterable[str], patterns: Sequence[str]) -> set[str]:
        """For a file with these names within the folder.

        A path from further up counts only for a pattern that spells its start, so that `*draft*`
        does not take in every file because the checkout lies under `drafts`.
        """
        spelled = [pattern for pattern in patterns if pattern[:1] not in _WILDCARDS]
        paths = set()
        for name in names:
            longer = (f"{folder}/{name}" for folder in self._longer_names if spelled)
            paths |= {name, f"{self.name}/{name}"}
            paths |= {path for path in longer if matches(spelled, [path])}
        return paths


@cache
def _spellings(pattern: str) -> frozenset[str]:
    pattern = unicodedata.normalize("NFC", pattern).removeprefix("./").rstrip("/")
    # A leading slash may mean the top of the source, and `**/` may mean no folder at all.
    forms = {pattern, pattern.removeprefix("/")}
    forms |= {form.replace("**/", "") for form in forms}
    return frozenset(forms | {f"{form}/*" for form in forms})
