import io

import pytest

from downwind.errors import InputError
from downwind.files import read_stream

WESTERN = [
    "",
    "{}",
    "a: é",
    "-- „groß“, «CAFÉ» et «\u00a0été\u00a0»\nselect 1",
    "```\n",
    "select * from größe",
    "-- “café” costs 5 €\nselect\u00a01",
    "| `a` | `b` |\n|---|---|\n| `œ` | `ñ` |\n",
    "-- coding: koi8-r\nselect * from año",
    "select a from t;\n" * 300 + "select * from crème;\n" + "select b from u;\n" * 300,
]
OTHER = ["select * from заказы", "   a <- ✅→ s.a, u.c\n", "a: 注文_заказы"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def read(data):
    return read_stream(io.BytesIO(data), "a.sql", 1_000_000, "")


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_each_promised_encoding_reads_however_short_the_file(encoding):
    texts = WESTERN + OTHER * (encoding in UNICODE)
    assert [read(text.encode(encoding)) for text in texts] == texts


def test_line_ends_and_padding_are_dropped():
    assert read(b"select 1\r\nfrom t\rwhere a\n\x1a\0\0\0") == "select 1\nfrom t\nwhere a\n"


@pytest.mark.parametrize("name", ["café", "größe", "Índice", "заказы", "注文"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("bad", [b"\x92", b"\xe9 ", b"\x81", b"\x81 ", b"\xc3"])
def test_utf_8_with_a_bad_byte_is_refused_with_its_line(name, mark, bad):
    with pytest.raises(InputError, match=rf"a\.sql, line 2: the byte 0x{bad[0]:02X} is not valid UTF-8"):
        read(f"{mark}select * from {name}\n-- ".encode() + bad)


@pytest.mark.parametrize(("name", "encoding"), [("заказы", "cp1251"), ("注文データ", "shift_jis"), ("订单明细", "gbk")])
def test_another_alphabets_encoding_is_refused(name, encoding):
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read(f"select * from {name}".encode(encoding))


@pytest.mark.parametrize("data", ["select * from t".encode("utf-16")[:-1], b"\x7fELF\x02\x01\x01\0\0\0\0\x03\0>\0\x01"])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(InputError, match="is not text: it has a NUL character, or it is UTF-16 that was cut short"):
        read(data)
