"""What every source becomes: a header, and chosen columns read chunk by chunk."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

Chunk = dict[str, pa.Array]

CHUNK_ROWS = 1 << 17


@dataclass(frozen=True)
class Table:
    """A source whose columns are parsed only when they are asked for."""

    name: str
    """What messages call it."""
    header: list[str]
    read: Callable[[list[str]], Iterator[Chunk]]
    first_row: int = 1
    """The number that messages give the first row of data."""
    length: int | None = None
    """The number of rows, where it is known without reading them."""
    ordered: bool = True
    """False where the order of the rows is known to mean nothing."""
    notes: tuple[str, ...] = ()
    lines: int = 0
    """Of a text file that is so large that they were counted."""

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, for a message."""
        return f"{self.name}, row {row + self.first_row}"


def chunks_of(columns: pa.Table) -> Iterator[Chunk]:
    """Slices of bounded length."""
    for batch in columns.to_batches(CHUNK_ROWS):
        yield dict(zip(batch.schema.names, batch.columns, strict=True))


def table_of(name: str, columns: Mapping[str, pa.Array]) -> Table:
    """Columns that are already in memory."""
    whole = pa.table(columns)
    return Table(name, whole.column_names, lambda names: chunks_of(whole.select(names)), length=len(whole))


def counted(count: int, noun: str) -> str:
    """Such as '1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
