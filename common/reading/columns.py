"""Which column plays which role: the usual spellings, the flags and the known layouts."""

import re
from collections.abc import Sequence
from functools import lru_cache

from common.errors import InputError
from common.reading.config import ReadConfig
from common.reading.layouts import PLAIN, SIGNED, Layout

Roles = dict[str, tuple[str, ...]]


def _ids(*nouns: str) -> list[str]:
    return [noun + ending for noun in nouns for ending in ("id", "", "no", "number", "code", "key")]


# Best first, in the form that `plain` gives.
SPELLINGS = {
    "user": [
        *("user", *_ids("user", "customer", "shopper", "client", "household", "member", "reviewer", "visitor")),
        *(*_ids("buyer"), "custid", "uid", "username", "customeremail", "email", "sessionid", "session"),
    ],
    "item": [
        *("item", "itemid", "productid", "parentasin", "asin", "sku", "stockcode", "lineitemsku", "productsku"),
        *(*_ids("item", "product", "article", "material", "movie"), "iid", "upc", "ean", "barcode"),
        *("itemname", "productname", "lineitemname"),
    ],
    "basket": ["basket", *_ids("basket", "order", "invoice", "transaction", "receipt", "cart")],
    "time": [
        *("timestamp", "datetime", "unixreviewtime", "transactiontimestamp", "eventtime", "createdat", "orderedat"),
        *("purchasedat", "date", "orderdate", "invoicedate", "purchasedate", "transactiondate", "transactiondt"),
        *("eventdate", "saledate", "time", "ordertime", "purchasetime", "transactiontime", "ts", "day"),
    ],
    "clock": ["time", "ordertime", "purchasetime", "transactiontime", "timeofday"],
    "category": [
        *("category", "categories", "productcategory", "itemcategory", "categoryname", "categoryid", "categorycode"),
        *("productsubclass", "subcategory", "genres", "genre", "class", "aisle", "aisleid", "producttype"),
        *("maincategory", "department"),
    ],
    "title": ["title", "name", "productname", "itemname", "producttitle", "movietitle"],
}


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """A column's name without case, spaces, punctuation or RecBole's type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def known_layout(header: Sequence[str]) -> Layout:
    """The published layout that has these columns, if any."""
    names = set(map(plain, header))
    return next((layout for layout in SIGNED.values() if names.issuperset(map(plain, layout.header))), PLAIN)


def count_roles(cells: Sequence[str], config: ReadConfig) -> int:
    """How many roles these cells would name as a header."""
    names = set(map(plain, cells))
    return sum(
        not names.isdisjoint([*spellings, plain(flag)] if (flag := _flag(config, role)) else spellings)
        for role, spellings in SPELLINGS.items()
        if role != "clock"
    )


def find_roles(
    source: str, header: Sequence[str], wanted: Sequence[str], config: ReadConfig, insist: Sequence[str] = ()
) -> Roles:
    """The columns for each wanted role that has any. For roles in `insist`, a flag's column has to exist."""
    named = {role: _named(source, header, role, config, role in insist) for role in wanted}
    roles: Roles = {role: (column,) for role, column in named.items() if column is not None}
    for role, columns in known_layout(header).roles.items():
        if role in wanted and role not in roles:
            roles[role] = tuple(_first(source, header, [plain(column)]) or column for column in columns)
    for role in wanted:
        free = [column for column in header if (column,) not in roles.values()]
        if role not in roles and (column := _first(source, free, SPELLINGS[role])):
            roles[role] = (column,)
    return roles


def missing_column(source: str, header: Sequence[str], role: str) -> InputError:
    """The error for a role that no column plays."""
    return InputError(
        f"{source} has no {role} column among {_listed(header)}. Call one '{role}', or name it with --{role}-column."
    )


def _flag(config: ReadConfig, role: str) -> str | None:
    return getattr(config, f"{role}_column", None)


def _named(source: str, header: Sequence[str], role: str, config: ReadConfig, insist: bool) -> str | None:
    flag = _flag(config, role)
    if flag is None:
        return None
    column = flag if list(header).count(flag) == 1 else _first(source, header, [plain(flag)])
    if column is None and insist:
        raise InputError(f"{source} has no column {flag!r}. Give --{role}-column one of {_listed(header)}.")
    return column


def _first(source: str, header: Sequence[str], spellings: Sequence[str]) -> str | None:
    names = list(map(plain, header))
    best = next((spelling for spelling in spellings if spelling in names), None)
    if best is None:
        return None
    if names.count(best) > 1:
        twins = [column for column in header if plain(column) == best]
        raise InputError(f"{source} has columns with the same name: {_listed(twins)}. Rename or remove all but one.")
    return header[names.index(best)]


def _listed(header: Sequence[str]) -> str:
    return ", ".join(repr(column[:40]) for column in header[:20]) + (", …" if len(header) > 20 else "")
