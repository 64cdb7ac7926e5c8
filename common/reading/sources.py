"""Open a frame or a file of any format as a `Table`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from common.errors import InputError
from common.reading import delimited, records
from common.reading.columns import find_roles, known_layout
from common.reading.config import ReadConfig
from common.reading.files import MAX_LINE, count_lines, format_suffix, open_bytes, read_lines
from common.reading.layouts import DOUBLE_COLON, HEADERLESS
from common.reading.table import CHUNK_ROWS, Chunk, Table, chunks_of
from common.reading.text import TEXT, cell_text

Source: TypeAlias = str | Path | pd.DataFrame

_HEAD_LINES = 30
_LARGE_BYTES = 1 << 30
_SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


def open_table(source: Source, config: ReadConfig, what: str) -> Table:
    """`what` is 'events', 'items' or the like: messages call a frame by it."""
    if isinstance(source, pd.DataFrame):
        return _open_frame(source, f"the {what} frame")
    path = existing_file(source, what)
    table = _open_parquet(path) if format_suffix(path) in (".parquet", ".pq") else _open_text(path, config)
    if path.stat().st_size <= _LARGE_BYTES:
        return table
    if known_layout(table.header).needs_sample and config.user_share == 1:
        raise InputError(f"{path} is too large to hold whole. Read a sample of its users, such as --user-share 0.03.")
    # It may pass the limit on rows, which counting its lines tells many times sooner than reading them.
    by_lines = table.length is None and format_suffix(path) != ".json"
    return replace(table, lines=count_lines(path)) if by_lines else table


def existing_file(source: object, what: str) -> Path:
    """The path of a file that can be opened."""
    if not isinstance(source, str | Path):
        raise InputError(f"The {what} must be a pandas frame or a path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
        raise InputError(f"{path} is not a file. Check the path of the {what}.")
    if path.suffix.lower() in _SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet. Save the sheet as CSV in UTF-8.")
    return path


def read_head(path: Path, encoding: str) -> list[str]:
    """The first lines. Bad bytes in them matter only if their column is read."""
    head = list(islice(read_lines(path, encoding, errors="replace"), _HEAD_LINES))
    if not any(map(str.strip, head)):
        raise InputError(f"{path} is empty. It needs a header in its first {_HEAD_LINES} lines, and then the rows.")
    return head


def _open_frame(frame: pd.DataFrame, name: str) -> Table:
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    labels = frame.columns.tolist()
    header = list(map(str, labels))

    def read(names: list[str]) -> Iterator[Chunk]:
        columns = [_arrow(frame[labels[header.index(column)]], f"{name}, column {column!r}") for column in names]
        return chunks_of(pa.Table.from_arrays(columns, names))

    return Table(name, header, read, first_row=0, length=len(frame))


def _arrow(column: pd.Series, where: str) -> pa.Array:
    if column.ndim > 1:
        raise InputError(f"{where} appears twice. Rename or remove one.")
    try:
        return _decoded(pa.array(column.array, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):  # Cells of several types.
        return pa.array(map(cell_text, column), TEXT)
    except UnicodeError as error:
        raise InputError(f"{where} holds broken text: {error}. Load it with the right encoding.") from error


def _decoded(column: pa.Array) -> pa.Array:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _open_parquet(path: Path) -> Table:
    def opened() -> parquet.ParquetFile:
        if path.suffix.lower() == format_suffix(path):
            return parquet.ParquetFile(path)
        with open_bytes(path) as stream:  # Parquet needs to seek, which a compressed stream cannot.
            return parquet.ParquetFile(pa.BufferReader(stream.read()))

    def read(names: list[str]) -> Iterator[Chunk]:
        with _parquet_faults(path), opened() as file:
            for batch in file.iter_batches(CHUNK_ROWS, columns=names):
                yield {name: _decoded(batch[name]) for name in names}

    with _parquet_faults(path), opened() as file:
        return Table(str(path), file.schema_arrow.names, read, length=file.metadata.num_rows)


@contextmanager
def _parquet_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error} Export it again.") from error


def _open_text(path: Path, config: ReadConfig) -> Table:
    if format_suffix(path) == ".json" and not _has_object_lines(path, config.encoding):
        return records.open_json(path, config.encoding)
    head = read_head(path, config.encoding)
    first = next(line for line in head if line.strip()).strip()
    if first.startswith(('{"', "{'", "{ ")) or format_suffix(path) in (".jsonl", ".ndjson"):
        return records.open_json_lines(path, config.encoding, literals=first.startswith("{'"))
    if format_suffix(path) == ".dat" and (layout := DOUBLE_COLON.get(first.count("::") + 1)):
        return records.open_double_colon(path, config.encoding, layout.header)
    if (dialect := delimited.find_header(head, config)) and not _is_data(dialect.header, config):
        return delimited.open_delimited(path, dialect, config.encoding)
    if config.layout == "s3rec" or (not config.columns and _holds_lists(path, head)):
        return records.open_lists(path, config.encoding, "user", "item")
    return delimited.open_delimited(path, _headerless(path, head, config), config.encoding)


def _is_data(cells: list[str], config: ReadConfig) -> bool:
    """Where the flags say that there is no header, a value such as 'cart' or 'email' does not make one."""
    return (
        bool(config.columns or config.layout)
        and len(cells) > 1
        and not find_roles("The header", cells, ["item"], config)
    )


def _has_object_lines(path: Path, encoding: str) -> bool:
    """Whether a `.json` file starts with a whole object and goes on to another, as Amazon's do."""
    with open_bytes(path) as stream:
        start = stream.read(MAX_LINE).decode(encoding, "replace")
    return re.match(r"\ufeff?\s*\{.*\}[ \t\r]*\n\s*\{", start) is not None


def _holds_lists(path: Path, head: list[str]) -> bool:
    """Lines of unequal length cannot be columns, so they are each user's items."""
    lengths = {len(line.split()) for line in head if line.strip()}
    return format_suffix(path) == ".txt" and len(lengths) > 1 and re.fullmatch(r"[\w ]+", "".join(head)) is not None


def _headerless(path: Path, head: list[str], config: ReadConfig) -> delimited.Dialect:
    dialect = delimited.first_row(head)
    if config.columns:
        return replace(dialect, header=[name.strip() for name in config.columns.split(",")])
    if config.layout:
        return replace(dialect, header=list(HEADERLESS[config.layout].header))
    raise InputError(
        f"{path} has no header with a usual name such as 'user' or 'item'; it starts {head[dialect.skip][:80]!r}. "
        "Add one, or name its columns with --user-column and --item-column. For events without a header, give "
        "--columns user,item,timestamp in the file's order, or --layout amazon2014, amazon2018, movielens or s3rec."
    )
