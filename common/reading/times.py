"""The time column: numbers or dates, ordered at their full precision."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.errors import InputError
from common.reading import dates
from common.reading.config import DATE_ORDERS, ReadConfig
from common.reading.dates import DAY, Where
from common.reading.text import TEXT, Coded, encode, is_text

_NO_TIME = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"], TEXT)
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_FLOAT_DIGITS = 15
# Unix time from 1973 to 2103 falls in a different range for each unit, so its size tells the unit.
_UNIX_RANGE = (1e8, 4.2e9)
_UNIX_UNITS = (1, 10**3, 10**6, 10**9)


@dataclass(frozen=True)
class Times:
    """The same instants twice: `key` orders them exactly and `value` is on the scale of `Events.time`."""

    key: np.ndarray
    value: np.ndarray
    are_dates: bool = False
    zoned: bool = False
    """Whether the day as written may differ from the day in UTC."""


def parse_time(text: str, config: ReadConfig) -> float:
    """A date or a number on the scale of `Events.time`."""
    column = pa.chunked_array([[str(text).strip()]], TEXT)
    return float(parse_times(column, config.date_format, lambda _: "--split-time").value[0])


def has_time(column: pa.ChunkedArray) -> np.ndarray:
    """Which cells are not empty."""
    empty = pc.is_in(column, _NO_TIME) if is_text(column.type) else pc.is_null(column, nan_is_null=True)
    return ~empty.to_numpy()


def parse_times(column: pa.ChunkedArray, date_format: str | None, where: Where, local: bool = False) -> Times:
    """Read a column without empty cells. With `local`, only the day is needed, in the zone it was written in."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        zoned = getattr(column.type, "tz", None) is not None
        stamps = _cast(pc.local_timestamp(column) if zoned and local else column, pa.timestamp("ns"))
        if stamps is not None:
            return _from_stamps(stamps, zoned)
    if date_format not in (None, *DATE_ORDERS):
        # A column that the format does not fit at all may still be plain, as a request often is.
        stamps = dates.by_format(_as_text(column, where), str(date_format), where, local)
        if stamps is not None:
            return _from_stamps(stamps, zoned="%z" in str(date_format))
        date_format = None
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _from_numbers(column.to_numpy(), where)
    column = _as_text(column, where)
    if re.fullmatch(_NUMBER, column[0].as_py()):
        return _from_number_text(column, where)
    return _from_date_text(column, date_format, where, local)


def parse_days(column: pa.ChunkedArray, times: Times, date_format: str | None, where: Where) -> Coded:
    """Each row's day: its ISO date, or the whole number where small numbers count the days."""
    if times.zoned:
        times = parse_times(column, date_format, where, local=True)
    latest = times.value.max()
    unit = next((unit for unit in _UNIX_UNITS if _UNIX_RANGE[0] <= latest / unit < _UNIX_RANGE[1]), None)
    if not times.are_dates and unit is None and np.abs(times.value).max() >= _UNIX_RANGE[0]:
        raise InputError(
            f"{where(int(times.value.argmax()))}: {latest:.0f} is neither Unix time nor a count of days, so baskets "
            "cannot be made by day. Give --basket-column, or --date-format such as '%Y%m%d%H%M%S'."
        )
    days = times.key // DAY if times.are_dates else times.value // (86_400 * unit if unit else 1)
    codes, distinct = pd.factorize(days.astype(np.int64))
    names = distinct.astype("datetime64[D]") if times.are_dates or unit else distinct
    text = encode(pa.chunked_array([names.astype(str).tolist()], TEXT))
    return text.take(codes)


def refuse_packed_dates(times: Times, where: Where) -> None:
    """As numbers, dates such as 31012024 would be put in the wrong order without a word."""
    if times.are_dates or times.value.min() < 1_01_1970 or times.value.max() > 31_12_2099:
        return
    day_and_month, year = np.divmod(times.value, 10_000)
    if ((year >= 1970) & (year <= 2099) & (day_and_month % 100 >= 1) & (day_and_month % 100 <= 31)).all():
        raise InputError(
            f"{where(0)}: {times.value[0]:08.0f} looks like a date with the year last. "
            "Give --date-format %d%m%Y or %m%d%Y."
        )


def _as_text(column: pa.ChunkedArray, where: Where) -> pa.ChunkedArray:
    try:
        return column if column.type == TEXT else column.cast(TEXT)
    except pa.ArrowException as error:
        raise InputError(f"{where(0)} holds {column.type}. Convert the column to dates or numbers.") from error


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> np.ndarray | None:
    try:
        return column.cast(kind).to_numpy()
    except pa.ArrowInvalid:
        return None


def _from_date_text(column: pa.ChunkedArray, order: str | None, where: Where, local: bool) -> Times:
    zoned = re.search(r":.*[Z+-]", column[0].as_py()) is not None
    stamps = None if zoned and local else _cast(column, pa.timestamp("ns", "UTC" if zoned else None))
    return _from_stamps(*(dates.by_sight(column, order, where, local) if stamps is None else (stamps, zoned)))


def _from_stamps(stamps: np.ndarray, zoned: bool = False) -> Times:
    nanoseconds = stamps.view(np.int64)
    return Times(nanoseconds, nanoseconds / 1e9, are_dates=True, zoned=zoned)


def _from_numbers(numbers: np.ndarray, where: Where) -> Times:
    if not np.isfinite(numbers).all():
        row = int(np.argmin(np.isfinite(numbers)))
        raise InputError(f"{where(row)}: {numbers[row]} is not a time. Mend or remove the row.")
    if float(numbers.min()) >= 1900_01_01 and float(numbers.max()) <= 2099_12_31:
        stamps = dates.compact_dates(numbers)
        if stamps is not None:
            return _from_stamps(stamps)
    return Times(numbers, numbers.astype(np.float64))


def _from_number_text(column: pa.ChunkedArray, where: Where) -> Times:
    if (whole := _cast(column, pa.int64())) is not None:
        return _from_numbers(whole, where)
    if (numbers := _cast(column, pa.float64())) is None:
        row = int(np.argmin(pc.match_substring_regex(column, f"^{_NUMBER}$").to_numpy()))
        raise InputError(
            f"{where(row)}: {column[row].as_py()[:60]!r} is not a number, as the first time is. "
            "Write all times as numbers or all as dates."
        )
    times = _from_numbers(numbers, where)
    if pc.max(pc.binary_length(column)).as_py() <= _FLOAT_DIGITS + 1:
        return times
    with suppress(pa.ArrowInvalid):  # Past 38 digits the floats' order has to do.
        exact = pc.rank(column.cast(pa.decimal128(38, 18)), tiebreaker="dense")
        return Times(exact.to_numpy(), numbers)
    return times
