"""Finds the files under a folder, as it is now."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from cag_serve.knowledge.readers.formats import UNKNOWN_FORMAT, format_of, is_hidden

# Kubernetes keeps a ConfigMap's files in a folder such as `..2031_05_04`, and links to them.
_VOLUME_DATA = ".."


class FoundFile(NamedTuple):
    """A file's names are its paths within the folder."""

    path: str
    name: str
    real_name: str  # differs where a link leads to it
    problem: str | None = None  # why it is not to be read


def walk(root: str, data_dir: str) -> Iterator[FoundFile]:
    """Leaves out hidden files, and the server's own folder."""
    real_root = os.path.join(os.path.realpath(root), "")
    return _walk(real_root, real_root, prefix="", closed=(os.path.realpath(data_dir),))


def _walk(root: str, folder: str, prefix: str, closed: tuple[str, ...]) -> Iterator[FoundFile]:
    """`closed` holds the folders not to enter, among them those above this one."""
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except PermissionError:
        yield FoundFile(folder, prefix or "./", prefix, "the folder may not be listed")
        return
    except OSError:
        return  # as while it is being replaced
    subfolders = []
    for entry in entries:
        if is_hidden(entry.name):
            continue
        name = prefix + entry.name
        is_link = entry.is_symlink()
        path = os.path.realpath(entry.path) if is_link else entry.path
        if not os.path.join(path, "").startswith(root):
            yield FoundFile(path, name, name, "it is a link that leads out of the folder")
            continue
        real_name = path.removeprefix(root)
        in_volume_data = real_name.startswith(_VOLUME_DATA)
        if in_volume_data:
            real_name = real_name.partition("/")[2]
        is_folder = os.path.isdir(path) if is_link else entry.is_dir()
        is_file = os.path.isfile(path) if is_link else entry.is_file()
        if is_folder:
            # Any other linked folder is read under its own name.
            if path not in closed and (not is_link or in_volume_data):
                subfolders.append((name, path))
        elif is_file:
            yield FoundFile(path, name, real_name, None if format_of(name) else UNKNOWN_FORMAT)
    for name, path in subfolders:
        yield from _walk(root, path, f"{name}/", (*closed, path))
