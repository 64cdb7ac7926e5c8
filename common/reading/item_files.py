"""The small side files: vectors for items, and lists of items."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.errors import InputError
from common.reading import delimited
from common.reading.columns import find_roles, plain
from common.reading.config import ReadConfig
from common.reading.files import format_suffix, read_lines
from common.reading.items import item_codes, item_key, no_known_item
from common.reading.sources import Source, existing_file, open_table, read_head
from common.reading.table import Table
from common.reading.text import as_text, is_list, is_text

_TABLE_SUFFIXES = (".parquet", ".pq", ".json", ".jsonl", ".ndjson")
_DEFAULTS = ReadConfig()


def read_item_vectors(source: Source, item_ids: np.ndarray, config: ReadConfig = _DEFAULTS) -> np.ndarray:
    """float32 [items, d] from an item column and columns of numbers or lists; NaN for items that it lacks."""
    table = open_table(source, replace(config, layout=None, columns=None), "item vectors")
    key = item_key(table, config)
    names = _number_columns(table, key)
    index, start = pd.Index(item_ids, dtype=object), 0
    items, blocks = [], []
    for chunk in table.read([key, *names]):
        codes = item_codes(chunk[key], index, f"{table.name}, column {key!r}")
        rows = np.flatnonzero(codes >= 0)
        if len(rows):
            items.append(codes[rows])
            blocks.append(np.hstack([_numbers(chunk[name].take(rows), table, name, start + rows) for name in names]))
        start += len(codes)
    if not items:
        raise no_known_item(table, item_ids)
    return _place(np.concatenate(items), blocks, item_ids, table.name)


def read_item_list(path: str | Path, config: ReadConfig = _DEFAULTS) -> list[str]:
    """The distinct ids of a table with an item column, or of a file with one id a line, in their order."""
    path = existing_file(path, "list of items")
    if format_suffix(path) in _TABLE_SUFFIXES or _has_header(path, config):
        table = open_table(path, config, "list of items")
        key = item_key(table, config)
        ids = [text for chunk in table.read([key]) for text in as_text(chunk[key], str(path)).to_pylist()]
    else:
        ids = list(read_lines(path, config.encoding))
        ids = list(map(_unquoted, ids)) if format_suffix(path) == ".csv" else ids
    return [text for text in dict.fromkeys(ids) if text.strip()]


def _has_header(path: Path, config: ReadConfig) -> bool:
    head = [line for line in read_head(path, config.encoding) if line.strip()]
    if delimited.find_header(head, config):
        return True
    row = delimited.first_row(head)
    if len(row.header) > 1 and all(row.separator in line for line in head):
        raise InputError(f"{path} has columns but no header that names the item. Put 'item' above the ids.")
    return False


def _unquoted(line: str) -> str:
    return line[1:-1].replace('""', '"') if len(line) > 1 and line[0] == line[-1] == '"' else line


def _number_columns(table: Table, key: str) -> list[str]:
    described = find_roles(table.name, table.header, ("category", "title"), _DEFAULTS).values()
    # pandas writes its index under no name, and reads that back as 'Unnamed: 0'.
    names = [name for name in table.header if name != key and (name,) not in described]
    names = [name for name in names if plain(name) not in ("", "unnamed0", "indexlevel0")]
    if not names or len(set(names)) < len(names):
        raise InputError(f"{table.name} needs columns of numbers beside {key!r}, each under its own name.")
    return names


def _numbers(column: pa.Array, table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    """float32 [rows, width] from one column."""
    cells = pc.split_pattern(as_text(column, name), "|") if is_text(column.type) else column
    widths = np.ones(len(rows), int)
    if is_list(cells.type):
        widths, cells = pc.list_value_length(cells).fill_null(0).to_numpy(), cells.flatten()
    numbers = _floats(cells)
    faulty = widths != np.bincount(widths).argmax()
    faulty[np.repeat(np.arange(len(rows)), widths)[~np.isfinite(numbers)]] = True
    if faulty.any() or len(numbers) == 0:
        row = int(faulty.argmax())
        raise InputError(
            f"{table.where(rows[row])}, column {name!r}: {str(column[row].as_py())[:40]!r} is not a finite number, or "
            "as many as in other rows. Write numbers like -0.25, and remove columns that are not part of the vector."
        )
    return numbers.reshape(len(rows), -1)


def _floats(cells: pa.Array) -> np.ndarray:
    """NaN for what is not a number."""
    if is_text(cells.type):
        # A comma is a decimal mark, except where it could be grouping thousands, as in 1,234.
        cells = pc.utf8_trim_whitespace(cells)
        if pc.any(pc.match_substring_regex(cells, r"^[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE].*)?$")).as_py():
            cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return pd.to_numeric(pd.Series(map(str, cells.to_pylist())), errors="coerce").to_numpy(np.float32)


def _place(items: np.ndarray, blocks: list[np.ndarray], item_ids: np.ndarray, source: str) -> np.ndarray:
    if len({block.shape[1] for block in blocks}) > 1:
        raise InputError(f"{source} holds vectors of several lengths. Give every item as many numbers.")
    given = np.vstack(blocks)
    vectors = np.full((len(item_ids), given.shape[1]), np.nan, np.float32)
    vectors[items] = given
    if (clash := (vectors[items] != given).any(axis=1)).any():
        raise InputError(f"{source} gives item {item_ids[items[clash.argmax()]]!r} two vectors. Keep one.")
    return vectors
