"""From a choice of held-out rows to training data, for either task."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from common.errors import InputError
from common.events import Catalogue, Dataset, Events
from common.queries import Holdout, TrainingData
from common.spans import Spans

REPEAT_LIMIT = 0.01
"""From this share of repeat purchases on, masking seen items would hide too many right answers."""


@dataclass(frozen=True)
class Log:
    """Every event of the file, held-out ones too, with the model's code for each user and item (-1 if it has none)."""

    events: Events
    user_codes: np.ndarray
    item_codes: np.ndarray

    @cached_property
    def items(self) -> np.ndarray:
        """The model's code for each event's item."""
        return self.item_codes[self.events.item]

    @cached_property
    def known(self) -> Spans:
        """Each user's events, as rows, without those whose item the model does not know."""
        rows = np.flatnonzero(self.items >= 0)
        return Spans.grouped(rows, self.events.user[rows], np.append(np.arange(len(self.user_codes)), -1))

    def find_users(self, ids: np.ndarray) -> np.ndarray:
        """The log's code for each id, or -1."""
        return _find(self.events.user_ids, ids)

    def find_items(self, ids: np.ndarray) -> np.ndarray:
        """The model's code for each id, or -1."""
        return through(self.item_codes, _find(self.events.item_ids, ids))


def _find(ascending: np.ndarray, ids: np.ndarray) -> np.ndarray:
    place = np.minimum(np.searchsorted(ascending, ids), len(ascending) - 1)
    return np.where(ascending[place] == ids, place, -1)


def through(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`table[codes]`, with -1 left as it is."""
    result = np.full(codes.shape, -1, np.int32)
    result[codes >= 0] = table[codes[codes >= 0]]
    return result


@dataclass(frozen=True)
class Split:
    data: TrainingData
    log: Log
    validation: Holdout
    test: Holdout | None


def _compact(codes: np.ndarray, size: int) -> np.ndarray:
    """A map from old codes to new ones that number those in use from 0, and send the rest, and -1, to -1."""
    used = np.bincount(codes[codes >= 0], minlength=size + 1) > 0
    return np.where(used, np.cumsum(used) - 1, -1).astype(np.int32)


def _catalogue_of(catalogue: Catalogue, items: np.ndarray) -> Catalogue:
    attributes = catalogue.attributes[items]
    attributes = attributes[:, (attributes >= 0).any(axis=0)]
    label = _compact(attributes, len(catalogue.labels))
    titles = None if catalogue.titles is None else catalogue.titles[items]
    return Catalogue(label[catalogue.category[items]], label[attributes], catalogue.labels[label[:-1] >= 0], titles)


def repeat_share(events: Events) -> float:
    """The share of events whose user had bought the item before."""
    pairs = np.sort(events.pairs)
    return float(np.count_nonzero(pairs[1:] == pairs[:-1]) / max(len(pairs), 1))


def training_part(dataset: Dataset, rows: np.ndarray, mask_seen: bool | None) -> tuple[TrainingData, Log]:
    """Keep the events where `rows` is true, and only the users, items, baskets and labels that they mention."""
    events = dataset.events
    users = _compact(events.user[rows], len(events.user_ids))[:-1]
    items = _compact(events.item[rows], len(events.item_ids))[:-1]
    train = Events(
        users[events.user[rows]],
        items[events.item[rows]],
        events.user_ids[users >= 0],
        events.item_ids[items >= 0],
        time=None if events.time is None else events.time[rows],
        ordered=events.ordered,
    )
    if events.basket is not None and events.basket_ids is not None:
        baskets = _compact(events.basket[rows], len(events.basket_ids))[:-1]
        train = replace(train, basket=baskets[events.basket[rows]], basket_ids=events.basket_ids[baskets >= 0])
    if mask_seen is None:
        mask_seen = repeat_share(train) < REPEAT_LIMIT
    return TrainingData(train, _catalogue_of(dataset.catalogue, items >= 0), mask_seen), Log(events, users, items)


def after(events: Events, moment: float | None) -> np.ndarray:
    """The rows from `moment` on; by default about the last tenth of them."""
    if events.time is None:
        raise InputError("A split in time needs timestamps that all users share; add them, or choose another split.")
    late = events.time >= (np.quantile(events.time, 0.9, method="higher") if moment is None else moment)
    if late.all() or not late.any():
        side = "before" if late.all() else "after"
        raise InputError(f"No event lies {side} the time of the split; give a split_time inside the data's period.")
    return late
