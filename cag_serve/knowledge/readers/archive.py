"""Zip archives, whose members are documents of their own."""

from collections.abc import Iterator
from zipfile import ZipFile, ZipInfo

from cag_serve.knowledge.readers import package
from cag_serve.knowledge.readers.content import Allowance, Content
from cag_serve.knowledge.readers.formats import UNKNOWN_FORMAT, format_of, is_hidden, read_as
from cag_serve.text.files import Unreadable, decode

MAX_MEMBERS = 2000  # with those of the archives within
MAX_MEMBER_BYTES = 50 << 20
MAX_DEPTH = 2  # an archive, and those within it
MAX_PATH = 300  # characters

OFFICE_FORMATS = (".docx", ".xlsx", ".pptx")
_NAME_IS_UTF8 = 0x800


def read_zip(data: bytes) -> Content:
    archive = _Archive(Allowance(len(data)))
    with package.open_zip(data) as file:
        archive.add(file, prefix="", depth=1)
    return Content("", members=archive.members, skipped=archive.skipped)


class _Archive:
    """Gathers members. A bad one costs only itself, but all share the limits."""

    def __init__(self, allowance: Allowance) -> None:
        self.members: dict[str, Content] = {}
        self.skipped: dict[str, str] = {}
        self._allowance = allowance
        self._count = 0

    def add(self, file: ZipFile, prefix: str, depth: int) -> None:
        entries = list(_files(file))
        if self._count + len(entries) > MAX_MEMBERS:
            raise Unreadable(f"it holds more than {MAX_MEMBERS} files; unpack it")
        self._count += len(entries)
        for name, entry in entries:
            try:
                self._add_member(file, entry, prefix + name, depth)
            except Exception as error:  # zipfile and zlib have failures of their own
                self.skipped[(prefix + name)[:MAX_PATH]] = str(error) or type(error).__name__

    def _add_member(self, file: ZipFile, entry: ZipInfo, path: str, depth: int) -> None:
        format = format_of(path)
        if format is None:
            raise Unreadable(UNKNOWN_FORMAT)
        if len(path) > MAX_PATH:
            raise Unreadable(f"its path is longer than {MAX_PATH} characters")
        if entry.file_size > MAX_MEMBER_BYTES:
            raise Unreadable(f"it is larger than {MAX_MEMBER_BYTES >> 20} MB")
        if format == ".zip" and depth == MAX_DEPTH:
            raise Unreadable("it is an archive within two others")
        self._allowance.spend(entry.file_size)
        data = package.unpack(file, entry)
        if format == ".zip":
            with package.open_zip(data) as inner:
                self.add(inner, f"{path}/", depth + 1)
            return
        if format in OFFICE_FORMATS:
            with package.open_zip(data) as inner:
                self._allowance.spend(sum(part.file_size for part in package.xml_entries(inner)))
        content = read_as(format, data)
        self._allowance.spend(max(0, len(content.markdown) - len(data)))
        if not (content.members or content.skipped):
            self.members[path] = content
        self.members |= {f"{path}/{name}": each for name, each in content.members.items()}
        self.skipped |= {f"{path}/{name}": why for name, why in content.skipped.items()}


def _files(file: ZipFile) -> Iterator[tuple[str, ZipInfo]]:
    for entry in file.infolist():
        name = entry.filename
        if not entry.flag_bits & _NAME_IS_UTF8 and not name.isascii():
            name = _legacy_name(name)
        steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".", "..")]
        if steps and not entry.is_dir() and not any(map(is_hidden, steps)):
            yield "/".join(steps), entry


def _legacy_name(name: str) -> str:
    """Many programs write names in their system's encoding, which zipfile takes for DOS's."""
    try:
        return decode(name.encode("cp437"))
    except (Unreadable, UnicodeError):
        return name
