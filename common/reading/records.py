"""Formats with a record on each line: JSON Lines, Python literals, MovieLens's `::` and lists of ids."""

import ast
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from common.errors import InputError
from common.reading.files import open_bytes, read_lines
from common.reading.table import CHUNK_ROWS, Chunk, Table, table_of
from common.reading.text import cell_text

Record = dict[str, Any]

_HEADER_RECORDS = 1000
# Numbers stay text, so that long ids and fine timestamps keep every digit.
_JSON = json.JSONDecoder(parse_int=str, parse_float=lambda text: text.removesuffix(".0"), parse_constant=lambda _: None)


def open_json_lines(path: Path, encoding: str, literals: bool) -> Table:
    """One object a line. Amazon's 2014 metadata holds Python `literals` instead."""
    parse = ast.literal_eval if literals else _JSON.decode
    return _table(path, partial(_records, path, encoding, parse, "a JSON object"))


def open_json(path: Path, encoding: str) -> Table:
    """A `.json` file: one object a line, a list of objects, or S3-Rec's map from an item to its attribute ids."""
    with open_bytes(path) as stream:
        content = stream.read()
    try:
        document = _JSON.decode(content.decode(encoding).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in {encoding}: {error}. Mend it, or give --encoding.") from error
    if isinstance(document, dict):
        is_map = all(isinstance(value, list) for value in document.values())
        document = [{"item": item, "category": ids} for item, ids in document.items()] if is_map else [document]
    if not isinstance(document, list) or not all(isinstance(record, dict) for record in document):
        raise InputError(f"{path} is not a list of JSON objects. Write one object for each row.")
    return _table(path, lambda: iter(document))


def open_double_colon(path: Path, encoding: str, header: Sequence[str]) -> Table:
    """MovieLens's `.dat` files."""

    def parse(line: str) -> Record:
        return dict(zip(header, line.split("::"), strict=True))

    return _table(path, partial(_records, path, encoding, parse, "::".join(header)))


def open_lists(path: Path, encoding: str, owner: str, member: str) -> Table:
    """Lines of `owner member member …`, as S3-Rec and BasConv write them."""
    owners: list[str] = []
    members: list[str] = []
    for words in filter(None, map(str.split, read_lines(path, encoding))):
        members += words[1:] or [""]
        owners += words[:1] * (len(members) - len(owners))
    return table_of(str(path), {owner: pa.array(owners, pa.string()), member: pa.array(members, pa.string())})


def _records(path: Path, encoding: str, parse: Callable[[str], Any], expected: str) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, encoding), start=1):
        try:
            record = parse(line) if line.strip() else {}
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number} is not {expected}: {line[:60]!r}. Mend or remove the line.")
        yield record


def _table(path: Path, records: Callable[[], Iterator[Record]]) -> Table:
    def read(names: list[str]) -> Iterator[Chunk]:
        rows = ([cell_text(record.get(name)) for name in names] for record in records())
        while chunk := list(islice(rows, CHUNK_ROWS)):
            try:
                yield {name: pa.array([row[at] for row in chunk], pa.string()) for at, name in enumerate(names)}
            except UnicodeError as error:
                raise InputError(f"{path} holds a broken escape: {error}. Mend or remove it.") from error

    header = {str(name): None for record in islice(records(), _HEADER_RECORDS) for name in record}
    return Table(str(path), list(header), read)
