"""From a table to coded rows, still in the file's order."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.errors import InputError
from common.reading.columns import Roles
from common.reading.dates import Where
from common.reading.table import CHUNK_ROWS, Chunk, Table
from common.reading.text import TEXT, Coded, as_text, encode, is_text
from common.reading.times import has_time

MAX_ROWS = 100_000_000


@dataclass(frozen=True)
class Rows:
    """The cells of each role. Times are parsed later, once the rows that are of no use have gone."""

    ids: dict[str, Coded]
    time: pa.ChunkedArray | None
    number: np.ndarray
    """Each row's place in the table."""

    def empty(self, role: str) -> np.ndarray:
        """Which rows have nothing for a role."""
        if role == "time" and self.time is not None:
            return ~has_time(self.time)
        return self.ids[role].codes < 0 if role in self.ids else np.ones(len(self.number), bool)

    def take(self, keep: np.ndarray) -> "Rows":
        """The rows of a mask."""
        if keep.all():
            return self
        time = None if self.time is None else self.time.filter(pa.array(keep))
        return Rows({role: column.take(keep) for role, column in self.ids.items()}, time, self.number[keep])

    def where(self, table: Table) -> Where:
        """How messages name each of these rows."""
        return lambda row: table.where(int(self.number[row]))


def read_rows(table: Table, roles: Roles, user_share: float = 1.0) -> tuple[Rows, int]:
    """The rows of the sampled users, and how many rows the table has in all."""
    _check_size(table, (table.length or table.lines - table.first_row + 1) * user_share)
    parts: dict[str, list[pa.Array]] = {role: [] for role in roles if role != "clock"}
    numbers, seen, kept = [np.zeros(0, np.int64)], 0, 0
    for chunk in table.read(list(dict.fromkeys(name for names in roles.values() for name in names))):
        cells = _by_role(chunk, roles, table.name)
        number = np.arange(seen, seen := seen + len(next(iter(chunk.values()))))
        if user_share < 1:
            keep = _sampled(cells["user"], user_share)
            cells, number = {role: column.filter(keep) for role, column in cells.items()}, number[keep]
        for role, column in cells.items():
            parts[role].append(column)
        numbers.append(number)
        _check_size(table, kept := kept + len(number))
    time = _joined(parts.pop("time")) if "time" in parts else None
    # Popping lets each column's text go as soon as it is coded.
    ids = {role: encode(_joined(parts.pop(role))) for role in list(parts)}
    if kept > CHUNK_ROWS:
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow's allocator holds on to.
    return Rows(ids, time, np.concatenate(numbers)), seen


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    return pa.chunked_array(chunks, chunks[0].type if chunks else TEXT)


def _check_size(table: Table, rows: float) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{table.name} gives more than {MAX_ROWS:,} rows. Read fewer users, such as --user-share 0.1.")


def _by_role(chunk: Chunk, roles: Roles, source: str) -> Chunk:
    def text(name: str) -> pa.Array:
        return as_text(chunk[name], f"{source}, column {name!r}")

    cells = {role: _join(map(text, names), "-") for role, names in roles.items() if role not in ("time", "clock")}
    if "time" in roles:
        (name,) = roles["time"]
        time = pc.utf8_trim_whitespace(text(name)) if is_text(chunk[name].type) else chunk[name]
        cells["time"] = _with_clock(time, text(*roles["clock"])) if "clock" in roles else time
    return cells


def _join(columns: Iterable[pa.Array], separator: str) -> pa.Array:
    first, *others = columns
    return pc.binary_join_element_wise(first, *others, pa.scalar(separator, TEXT)) if others else first


def _with_clock(date: pa.Array, clock: pa.Array) -> pa.Array:
    """Add the time of day from its own column to dates that have none."""
    if not is_text(date.type) and not pa.types.is_temporal(date.type):
        return date
    # A frame holds bare dates as midnights.
    date = pc.replace_substring_regex(as_text(date, "The date column"), r" 00:00:00(\.0+)?$", "")
    clock = pc.utf8_trim_whitespace(clock)
    fits = pc.and_(pc.match_substring_regex(clock, r"^\d\d?:\d\d"), pc.match_substring_regex(date, r"^[^:]{6,}$"))
    return pc.if_else(fits, _join([date, clock], " "), date)


def _sampled(users: pa.Array, share: float) -> np.ndarray:
    """SipHash under pandas' fixed key: the same users on any machine, and a smaller share's among a larger one's."""
    coded = users.dictionary_encode()
    hashes = pd.util.hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return (hashes / 2.0**64 < share)[coded.indices.to_numpy()]
