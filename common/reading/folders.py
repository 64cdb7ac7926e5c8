"""Layouts that spread one data set over several files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from common.errors import InputError
from common.reading.config import ReadConfig
from common.reading.items import item_codes
from common.reading.layouts import SIGNED
from common.reading.records import open_lists
from common.reading.sources import open_table
from common.reading.table import Chunk, Table


def open_folder(folder: Path, config: ReadConfig) -> tuple[Table, Path | None]:
    """The events of a folder, and its items file if it has one."""
    if (folder / "train_u2b.txt").is_file() and (folder / "train_b2i.txt").is_file():
        return _open_basconv(folder, config), None
    orders, lines = _find(folder, "orders.csv*"), _find(folder, "order_products__*.csv*")
    if orders and lines:
        return _open_instacart(folder, orders[0], lines, config), next(iter(_find(folder, "products.csv*")), None)
    raise InputError(
        f"{folder} is a folder, but neither Kaggle's Instacart (orders.csv, order_products__prior.csv) nor "
        "BasConv's (train_u2b.txt, train_b2i.txt). Name the file of events itself."
    )


def _find(folder: Path, pattern: str) -> list[Path]:
    """Matching files, each once: Kaggle's archives often lie beside what was unpacked from them."""
    paths = sorted((path for path in folder.glob(pattern) if path.is_file()), reverse=True)
    return sorted({path.name.split(".")[0]: path for path in paths}.values())


def _open_basconv(folder: Path, config: ReadConfig) -> Table:
    """The shipped train and test items are joined again, since every split is made from a seed."""
    owners = open_lists(folder / "train_u2b.txt", config.encoding, "user", "basket")
    paths = [path for path in (folder / "train_b2i.txt", folder / "test_b2i.txt") if path.is_file()]
    lines = [open_lists(path, config.encoding, "basket", "item") for path in paths]
    return replace(_join(folder, owners, ["user"], lines, "basket", "item"), ordered=False)


def _open_instacart(folder: Path, orders: Path, lines: list[Path], config: ReadConfig) -> Table:
    tables = [open_table(path, config, "orders") for path in (orders, *lines)]
    columns = [name for name in SIGNED["Kaggle Instacart"].header if name not in ("order_id", "product_id")]
    return _join(folder, tables[0], columns, tables[1:], "order_id", "product_id")


def _join(folder: Path, baskets: Table, columns: list[str], lines: list[Table], key: str, item: str) -> Table:
    """Each line with the `columns` of its basket. A line whose basket is not listed gets no user."""
    listed = pd.concat([pa.table(chunk).to_pandas() for chunk in _read(baskets, [key, *columns])] or [pd.DataFrame()])
    listed = listed[listed[key] != ""] if len(listed) else listed
    if len(listed) == 0 or not listed[key].is_unique:
        raise InputError(f"{baskets.name} must list each basket once. Remove repeats, or get the file again.")
    index = pd.Index(listed[key].to_numpy(object), dtype=object)
    known = pa.Table.from_pandas(listed[columns], preserve_index=False).combine_chunks().to_batches()[0]

    def read(names: list[str]) -> Iterator[Chunk]:
        for chunk in (chunk for table in lines for chunk in _read(table, [key, item])):
            places = item_codes(chunk[key], index, baskets.name)
            rows = pa.array(places, mask=places < 0)
            yield {name: chunk[name] if name in chunk else known[name].take(rows) for name in names}

    return Table(str(folder), [*columns, key, item], read)


def _read(table: Table, names: list[str]) -> Iterator[Chunk]:
    for name in names:
        if name not in table.header:
            raise InputError(f"{table.name} has no column {name!r}. Use the file as it was published.")
    return table.read(names)
