"""Cells of any type become text, and text becomes codes."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.errors import InputError

TEXT = pa.large_string()
EMPTY = pa.scalar("", TEXT)


@dataclass(frozen=True)
class Coded:
    """A column of text as int32 codes into its sorted values; -1 for an empty cell."""

    codes: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "Coded":
        """Some of the rows, with all of the values."""
        return Coded(self.codes[rows], self.values)

    def compact(self) -> "Coded":
        """Without the values that no row holds."""
        used = np.zeros(len(self.values) + 1, bool)
        used[self.codes] = True
        if used[:-1].all():
            return self
        renumber = np.cumsum(used, dtype=np.int32) - 1
        renumber[-1] = -1
        return Coded(renumber[self.codes], self.values[used[:-1]])

    def keep_empty(self) -> "Coded":
        """With the empty text as a value of its own."""
        return Coded(self.codes + 1, np.concatenate([np.array([""], object), self.values]))


def encode(column: pa.ChunkedArray) -> Coded:
    """Codes that depend on the set of values alone, not on the order of the rows."""
    if len(column) == 0:
        return Coded(np.zeros(0, np.int32), np.zeros(0, object))
    chunks = column.dictionary_encode().chunks
    values = chunks[-1].dictionary
    order = pc.array_sort_indices(values).to_numpy()
    texts = values.to_numpy(zero_copy_only=False)
    order = order[np.array([not text.isspace() and text != "" for text in texts], bool)[order]]
    rank = np.full(len(values), -1, np.int32)
    rank[order] = np.arange(len(order))
    return Coded(np.concatenate([rank[chunk.indices.to_numpy()] for chunk in chunks]), texts[order])


def folded(text: str) -> str:
    """What is left when case, spacing and the choice of Unicode form are ignored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_text(kind: pa.DataType) -> bool:
    """Whether a column of this type holds strings."""
    return kind in (TEXT, pa.string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    """Whether a column of this type holds several values in a cell."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_text(column: pa.Array, where: str) -> pa.Array:
    """Each cell as it would be written: whole numbers without a point, lists joined by `|`, nothing as ''."""
    if pa.types.is_floating(column.type):
        column = _whole_numbers(column, where)
    elif pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        column = pa.array(map(cell_text, column.to_pylist()), TEXT)
    try:
        text = column if column.type == TEXT else column.cast(TEXT)
    except pa.ArrowException as error:
        raise InputError(f"{where} holds {column.type}, which is not text. Convert it to text.") from error
    return text.fill_null(EMPTY) if text.null_count else text


def cell_text(value: Any) -> str:
    """`as_text` for one Python value."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(cell_text, value))
    if isinstance(value, dict) or pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float | np.floating) and value.is_integer() else value)


def _whole_numbers(column: pa.Array, where: str) -> pa.Array:
    numbers = column.to_numpy(zero_copy_only=False)
    if (np.abs(numbers) >= 2 ** (np.finfo(numbers.dtype).nmant + 1)).any():
        raise InputError(f"{where} holds floats too large to have kept every digit. Load it as text (dtype=str).")
    column = pa.array(numbers, from_pandas=True)
    whole = pc.cast(column, pa.int64(), safe=False).cast(TEXT)
    return pc.if_else(pa.array(numbers == np.floor(numbers)), whole, column.cast(TEXT))
