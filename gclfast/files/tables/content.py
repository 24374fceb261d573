"""Turns a path into bytes, and bytes into UTF-8 with one kind of line end."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gclfast.errors import GclfastError, InputError
from gclfast.files.options import text_option
from gclfast.runtime.memory import memory_limit_bytes

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive, or a damaged workbook. Unpack it, or save it again",
    rb"\x80[\x02-\x05]": "a pickle, which is never opened because it can run code. Save as CSV",
    rb"\x93NUMPY|MATLAB \d": "a file of arrays, where a table is needed. Save it as CSV",
    rb"\x89HDF|ARROW1|SQLite format": "an HDF5, Feather or SQLite file. Save it as Parquet or CSV",
    rb"RD[AX]\d\n|X\n\0\0\0": "an R data file. Save it with write.csv",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|Rar!": "compressed, but not with gzip. Unpack it",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it",
    rb"(?i)\s*<(!doctype )?html[\s>]": "a web page. Download the data file itself",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with git lfs pull",
}


def require_size(path: Path, size: float) -> None:
    """Refuse a file that unpacks to over a quarter of the memory, since parsing makes copies."""
    if size > (limit := memory_limit_bytes() / 4):
        raise InputError(
            f"{path} unpacks to more than {limit / 1e6:,.0f} MB. The limit is a quarter of the "
            "memory, which GCLFAST_MEMORY_GB overrides."
        )


def unpacked(path: Path, file: IO[bytes]) -> bytes:
    """Return what is in an open file, which may be gzipped."""
    content = io.BytesIO()
    try:
        with io.BufferedReader(file) as raw:  # type: ignore[type-var]
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while content.write(stream.read(1 << 24)):
                require_size(path, content.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    return content.getvalue()


def read_bytes(path: Path) -> bytes:
    try:
        require_size(path, path.stat().st_size)
        with open(path, "rb") as file:
            content = unpacked(path, file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not content:
        raise InputError(f"{path} is empty. Check that it was saved in full.")
    return content


@contextmanager
def parsed_as(kind: str, path: Path) -> Iterator[None]:
    """Blame the file for whatever a parser raises: on damaged input, they raise almost anything."""
    try:
        yield
    except GclfastError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise InputError(f"{path} is not valid {kind}: {cause}. Export it again.") from error


def as_utf8(path: Path, content: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Return the text in UTF-8, with a line feed at the end of each line."""
    for signature, verdict in _NOT_TEXT.items():
        if re.match(signature, content[:300]):
            raise InputError(f"{path} is {verdict}.")
    if encoding is not None or not content.isascii() or b"\0" in content:
        content = _recoded(path, content, encoding, notes)
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


def _recoded(path: Path, content: bytes, encoding: str | None, notes: list[str]) -> bytes:
    import chardet

    if encoding is None:
        found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
        encoding = found["encoding"] or "UTF-8"
        # Windows-1252 would garble a file that is partly UTF-8, so decoding must fail on it.
        if encoding == "Windows-1252" and re.search(rb"\xc3[\xa0-\xbf]", content):
            encoding = "UTF-8"
        if encoding == "Windows-1252" and not content.isascii():
            notes.append(f"{path.name}: read as Windows-1252 (see {text_option('encoding')})")
    try:
        # Joined files have a byte-order mark at each seam.
        content = content.decode(encoding).removeprefix("\ufeff").replace("\n\ufeff", "\n").encode()
        fault = content.find(b"\0")
    except UnicodeError as error:
        fault = getattr(error, "start", 0)
    if fault >= 0:
        line = content.count(b"\n", 0, fault) + 1
        raise InputError(
            f"{path}, line {line} is not valid {encoding} text. Save the file as UTF-8, or name "
            f"its encoding with {text_option('encoding')}."
        )
    return content
