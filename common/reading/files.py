"""Opening files, compressed or not, and turning their faults into messages."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from common.errors import InputError

MAX_LINE = 1 << 22

_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": None, ".zip": None}


def format_suffix(path: Path) -> str:
    """The suffix under any compression: '.csv' for 'a.CSV.gz'."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSION else path).suffix.lower()


def not_text(where: object, encoding: str) -> InputError:
    """The error for bytes that the encoding cannot read."""
    return InputError(
        f"{where} is not {encoding} text. Save it as CSV in UTF-8, or give its encoding, "
        "such as --encoding cp1252 or --encoding utf-16."
    )


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The decompressed bytes of a file."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open(_only_member(path, archive)) as member:
                yield member
        else:
            with lzma.open(path) if suffix == ".xz" else pa.input_stream(path, _COMPRESSION.get(suffix)) as stream:
                yield stream
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read: {error}. Check that it is whole and that its suffix fits.") from error


def read_lines(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    """The lines of a file without their ends or a byte-order mark."""
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding, errors)
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), start=1):
                if len(line) > MAX_LINE:
                    raise InputError(f"{path}, row {number} is over {MAX_LINE:,} characters. Write one record a line.")
                if "\0" in line:
                    raise not_text(path, encoding)
                yield line.removeprefix("\ufeff").removesuffix("\n")
        except UnicodeError as error:
            raise not_text(path, encoding) from error


def count_lines(path: Path) -> int:
    with open_bytes(path) as stream:
        blocks = iter(lambda: stream.read(2**18), b"")
        return sum(int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) for block in blocks)


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [info for info in archive.infolist() if not info.is_dir() and not info.filename.startswith("__MACOSX")]
    if len(members) != 1 or members[0].flag_bits & 1:  # The lowest bit marks encryption.
        raise InputError(f"{path} must hold one file, without a password. Unpack it and name the file to read.")
    return members[0]
