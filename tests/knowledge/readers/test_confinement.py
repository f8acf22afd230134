import zlib

import pytest

from cag_serve.knowledge import readers
from cag_serve.knowledge.readers import confinement
from cag_serve.text.files import Unreadable
from tests.knowledge.readers.files import lines, saved, sheet_of, zipped

PAGE = b"""%%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R
  /Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Filter/FlateDecode/Length %d>> stream
%b
endstream endobj
trailer <</Root 1 0 R>>"""


def saying_hello(times):
    stream = zlib.compress(b"BT /F 9 Tf 50 50 Td (Hello) Tj ET " * times)
    return PAGE % (len(stream), stream)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(confinement, "LEAST_MEMORY", 20 << 20)


def test_a_page_that_unpacks_to_too_much_costs_only_itself():
    huge = saying_hello(1_500_000)
    with pytest.raises(Unreadable, match="too much memory"):
        readers.read(huge, "a.pdf")
    assert lines("a.pdf", saying_hello(1)) == ["Hello"]
    archive = readers.read(zipped({"huge.pdf": huge, "fine.txt": "Tea."}), "a.zip")
    assert list(archive.members) == ["fine.txt"] and "memory" in archive.skipped["huge.pdf"]


def test_a_file_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(confinement, "LEAST_SECONDS", 0.01)
    monkeypatch.setattr(confinement, "SECONDS_PER_BYTE", 0)
    with pytest.raises(Unreadable, match="takes more than"):
        readers.read(zipped({"a.html": "<p>a" * 1_000_000}), "a.zip")


def test_a_stray_cell_takes_no_memory(little_memory):
    sheet = sheet_of([["Item", "Price"], ["Tea", 3]])
    sheet["Z1048576"] = "stray"
    assert "stray" in lines("a.xlsx", saved(sheet.parent))[-1]


def test_a_small_archive_may_not_become_countless_chunks():
    with pytest.raises(Unreadable, match="expands"):
        readers.read(zipped({"a.txt": "# a\nb\n" * 100_000}), "a.zip")


def test_a_script_in_the_current_folder_does_not_replace_a_library(tmp_path, monkeypatch):
    (tmp_path / "html.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(confinement, "_idle", {})
    assert readers.read(b"Shown", "a.rst").markdown == "Shown"
