"""Dates as people write them. Day and month are settled for the whole column, or not at all."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from common.errors import InputError
from common.reading.config import DATE_ORDERS
from common.reading.text import Coded, encode

Where = Callable[[int], str]

DAY = 86_400 * 10**9
INVALID = np.iinfo(np.int64).min

# Formats of a date whose punctuation has become single spaces.
_CLEAR = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_UNCLEAR = dict(zip(DATE_ORDERS, [("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",)], strict=True))
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[\W年月日]|\bat$", re.IGNORECASE)
_DATE_AND_CLOCK = r"(?s)^(?P<date>.*?)(?:[T\s]+(?P<clock>\d\d?:\d\d.*))?$"
_CLOCK = re.compile(r"(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)?\s*(?:Z|UTC|GMT)?\s*([+-]\d\d(?::?\d\d)?)?", re.I)
_CURE = "Write it like 2024-01-31 14:05:00, or give --date-format, such as '%d.%m.%Y %H:%M'."


def by_format(column: pa.ChunkedArray, form: str, where: Where, local: bool) -> np.ndarray | None:
    """Nanoseconds since 1970 by a strptime format, or None if no cell fits it."""
    if re.fullmatch("(%[dmyYHMS])+", form):  # Stored as a number, 01022024 has lost its leading zero.
        column = pc.utf8_lpad(column, len(datetime(2000, 1, 1).strftime(form)), "0")
    text = encode(column)
    try:
        if local and "%z" in form:  # pandas gives mixed zones only in UTC, which may be another day.
            stamps = pd.to_datetime([_strptime(value, (form,)) for value in text.values])
        else:
            stamps = pd.to_datetime(text.values, format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {form!r} is not a strptime format: {error}") from error
    if stamps.isna().all():
        return None
    return _checked(_nanoseconds(stamps), text, column, where, f"does not fit --date-format {form!r}. Mend either.")


def by_sight(column: pa.ChunkedArray, order: str | None, where: Where, local: bool) -> tuple[np.ndarray, bool]:
    """Nanoseconds since 1970 (those of each midnight if `local`), and whether any time names its zone.

    Dates and clocks are parsed apart, since each takes few values however long the file is.
    """
    dates, clocks = _split(column)
    midnights = _checked(_midnights(dates, order, where), dates, column, where, f"is not a date. {_CURE}")
    if local:
        return midnights, False
    clocks = clocks.keep_empty()
    elapsed = _checked(_since_midnight(clocks.values), clocks, column, where, f"is not a time. {_CURE}")
    return midnights + elapsed, any("+" in clock or "-" in clock for clock in clocks.values)


def compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Nanoseconds since 1970 if every number is a date such as 20240131."""
    codes, distinct = pd.factorize(numbers)
    stamps = pd.to_datetime(distinct.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
    return None if stamps.hasnans or (distinct % 1).any() else _nanoseconds(stamps)[codes]


def _split(column: pa.ChunkedArray) -> tuple[Coded, Coded]:
    parts = pc.extract_regex(column, _DATE_AND_CLOCK)
    return encode(pc.struct_field(parts, "date")), encode(pc.struct_field(parts, "clock"))


def _midnights(dates: Coded, order: str | None, where: Where) -> np.ndarray:
    words = [" ".join(_DECORATION.sub(" ", text).split()) for text in dates.values]
    readings = {
        name: _nanoseconds(pd.to_datetime([_strptime(text, _UNCLEAR[name] + _CLEAR) for text in words]))
        for name in ([order] if order else DATE_ORDERS)
    }
    whole = {name: days for name, days in readings.items() if (days != INVALID).all()}
    if not whole:
        return min(readings.values(), key=lambda days: (days == INVALID).sum())
    first, *others = whole.values()
    differs = np.any([first != other for other in others], axis=0)
    if differs.any():
        row = int(np.argmax(differs[dates.codes]))
        code = dates.codes[row]
        meanings = " or ".join(f"{np.datetime64(int(days[code] // DAY), 'D')} ({name})" for name, days in whole.items())
        raise InputError(
            f"{where(row)}: {dates.values[code]!r} could be {meanings}, and no other row settles it. "
            f"Give --date-format {' or '.join(whole)}."
        )
    return first


def _strptime(text: str, forms: tuple[str, ...]) -> date | None:
    for form in forms:
        # Run together, fewer than eight digits could be split in several ways.
        if form != "%Y%m%d" or len(text) == 8:
            with suppress(ValueError):
                return datetime.strptime(text, form).date()
    return None


def _since_midnight(clocks: np.ndarray) -> np.ndarray:
    matches = (_CLOCK.fullmatch(clock or "00:00") for clock in clocks)
    stamps = [match and "1970-01-01 " + " ".join(filter(None, match.groups())).replace(",", ".") for match in matches]
    return _nanoseconds(pd.to_datetime(stamps, format="mixed", errors="coerce", utc=True))


def _nanoseconds(stamps: pd.DatetimeIndex) -> np.ndarray:
    return stamps.where((stamps.year > 1677) & (stamps.year < 2262)).as_unit("ns").asi8


def _checked(values: np.ndarray, text: Coded, column: pa.ChunkedArray, where: Where, fault: str) -> np.ndarray:
    stamps = np.append(values, INVALID)[text.codes]
    if (stamps == INVALID).any():
        row = int(np.argmin(stamps))
        raise InputError(f"{where(row)}: {column[row].as_py()[:60]!r} {fault}")
    return stamps
