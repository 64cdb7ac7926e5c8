"""Synthetic order exports of any size, with text ids and dates."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

BASKET = 8


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def write_orders(path: Path, rows: int, items: int) -> None:
    """Orders of 8 rows, two for each user on average. Every item is sold at least once, and a few very often."""
    rng, order = np.random.default_rng(0), np.arange(rows) // BASKET
    item = rng.permutation(np.concatenate([np.arange(items), (items * rng.random(rows - items) ** 3).astype(int)]))
    user = rng.integers(order[-1] // 2 + 1, size=order[-1] + 1)[order]
    moment = np.datetime64("2024-01-01T00:00:00") + np.linspace(0, 365 * 86_400, rows).astype(int)
    columns = {"user": _ids("c", user), "basket": _ids("o", order), "item": _ids("sku-", item), "timestamp": moment}
    csv.write_csv(pa.table(columns | {"price": rng.integers(100, 9999, rows) / 100}), path)
