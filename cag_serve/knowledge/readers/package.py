"""Zip files, of which Office's formats are a kind."""

import io
import posixpath
from collections.abc import Mapping
from typing import TypeAlias
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from lxml import etree

from cag_serve.knowledge.readers.content import Allowance
from cag_serve.text.files import Unreadable

Element: TypeAlias = etree._Element
Parts = dict[str, bytes]  # by path

_ENCRYPTED = 0x1


def open_zip(data: bytes) -> ZipFile:
    try:
        return ZipFile(io.BytesIO(data))
    except BadZipFile:
        raise Unreadable("it is damaged, has a password, or is of another format") from None


def unpack(archive: ZipFile, entry: ZipInfo) -> bytes:
    """Never more than the size that the entry states."""
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable("it has a password")
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others know no bound
        raise Unreadable("it is packed by another method than Deflate")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def xml_entries(archive: ZipFile) -> list[ZipInfo]:
    return [entry for entry in archive.infolist() if entry.filename.endswith((".xml", ".rels"))]


def xml_parts(data: bytes) -> Parts:
    with open_zip(data) as archive:
        entries = xml_entries(archive)
        Allowance(len(data)).spend(sum(entry.file_size for entry in entries))
        return {entry.filename: unpack(archive, entry) for entry in entries}


def pack(parts: Mapping[str, bytes | str]) -> bytes:
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        for path, part in parts.items():
            archive.writestr(path, part)
    return file.getvalue()


def parse(part: bytes) -> Element:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False))


def relations_path(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def relations(parts: Parts, path: str) -> dict[str, str]:
    """What a part refers to, by id: another part's path, or an address outside."""
    targets = {}
    for relation in parse(parts.get(relations_path(path), b"<none/>")):
        target = relation.get("Target", "")
        if relation.get("TargetMode") != "External":
            target = posixpath.join("/", posixpath.dirname(path), target)
            target = posixpath.normpath(target).lstrip("/")
        targets[relation.get("Id")] = target
    return targets


def relation_id(element: Element) -> str:
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")
