import pytest
from hypothesis import given
from hypothesis import strategies as st

from cag_serve.text.files import Unreadable, csv_rows, decode


@pytest.mark.parametrize("text", ["It costs €20 a month.", "A → B", "Ready. 🤓", "é", "退款", ""])
def test_valid_utf_8_is_read_as_utf_8(text):
    assert decode(text.encode()) == text
    assert decode(text.encode("utf-8-sig")) == text


@given(st.text(st.characters(codec="utf-8", min_codepoint=9, exclude_characters="\ufeff")))
def test_any_text_survives_utf_8(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize(
    "text, encoding",
    [
        ("It costs €20 at the café.", "cp1252"),
        ("It costs €20 at the café.", "utf-16"),
        ("The violin has four strings.", "utf-32"),
        ("绿茶用八十度的水冲泡，三分钟即可。", "gb18030"),
        ("品名,単価\n鉛筆,80\n消しゴム,120\n", "cp932"),
        ("Доставка стоит 300 рублей.", "cp1251"),
        ("Die Gebühr für Köln beträgt fünf Euro, schön", "mac_roman"),
        ("item,price\nTea,£3\n", "cp1252"),
    ],
)
def test_the_other_encodings(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_declared_encoding_settles_what_the_bytes_leave_open():
    assert decode("Łeba".encode("cp1250"), "windows-1250") == "Łeba"
    assert decode("送料".encode("iso2022_jp"), "ISO-2022-JP") == "送料"
    assert decode("Tea".encode("utf-16-le"), "utf-16le") == "Tea"


def test_the_whole_file_tells_its_encoding():
    text = "1,Pencil,80\n" * 30_000 + "2,消しゴムと鉛筆のセット,120\n"
    assert decode(text.encode("cp932")) == text


def test_utf_8_with_a_nul_is_not_taken_for_utf_16():
    with pytest.raises(Unreadable):
        decode(b"The violin has\0four strings.")


@pytest.mark.parametrize(
    "rest",
    ['a,"one\nb,two\nc,three\n', 'a,"one\nb,"two"\nc,three', 'a,"one', 'a,"one\n', '"a,one\rb,two'],
)
def test_an_unclosed_quote_is_named_by_its_line(rest):
    with pytest.raises(Unreadable, match="line 3 opens a quote"):
        csv_rows("question,answer\nx,y\n" + rest)


def test_closed_quotes_may_hold_lines_and_quotes():
    text = 'q,a\n"one\ntwo" ,"say ""hi"" now"\nsize,5" wide\nlast,"Yes" it is'
    assert csv_rows(text) == [
        (1, ["q", "a"]),
        (2, ["one\ntwo", 'say "hi" now']),
        (4, ["size", '5" wide']),
        (5, ["last", "Yes it is"]),
    ]


@pytest.mark.parametrize(
    "text, encoding",
    [
        ("Zwrot w ciągu 14 dni.", "cp1250"),
        ("id,text\n1,Die Gebühr\n2,Größe\n", "cp850"),
        ("id,text\n1,Ungültige Angabe\n", "mac_roman"),
        ("id,text\n1,šaltinis\n2,išimtis\n", "cp1257"),
        ("id,text\n1,概要\n", "euc_jp"),
        ("Answer: да", "cp1251"),
    ],
)
def test_a_few_words_are_read_right_or_refused(text, encoding):
    try:
        assert decode(text.encode(encoding)) == text
    except Unreadable as error:
        assert "save it as UTF-8" in str(error)


@pytest.mark.parametrize("text", ["5 × 3", "© 2026", "4 °C, ½ hour", "25 m²", "9 µg", "it’s"])
def test_a_lone_sign_is_not_another_alphabets_letter(text):
    assert decode(text.encode("cp1252")) == text
