"""Reading a text file as people really save it."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import BinaryIO

from downwind.errors import InputError

_PACKED = {b"PK\x03\x04": "a zip file or a spreadsheet", b"\x1f\x8b": "compressed", b"PAR1": "a Parquet file"}


def read_text(path: Path, most_bytes: int, advice: str) -> str:
    """`advice` says what to do about a file that is too large."""
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(_too_large(str(path), most_bytes, advice))
        with path.open("rb") as file:
            return read_stream(file, str(path), most_bytes, advice)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_stream(file: BinaryIO, name: str, most_bytes: int, advice: str) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark, or else Windows-1252. Line ends become `\\n`."""
    data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise InputError(_too_large(name, most_bytes, advice))
    for opening, kind in _PACKED.items():
        if data.startswith(opening):
            raise InputError(f"{name} is {kind}, not text. Unpack it, or save it as plain text.")
    try:
        text = data.decode(_wide_encoding(data) or "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode(_wide_encoding(data) or "cp1252", errors="replace")
    text = text.rstrip("\x1a\0")
    if "\0" in text:
        raise InputError(f"{name} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _wide_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(b"\0", 0, 2))


def _too_large(name: str, most_bytes: int, advice: str) -> str:
    return f"{name} is larger than {most_bytes // 1_000_000} MB. {advice}"
