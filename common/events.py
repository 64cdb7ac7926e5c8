"""Shopping data as integer arrays: what the readers return and everything else takes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Events:
    """One row for each purchase, grouped by ascending user code, oldest first within a user.

    A code indexes the matching `*_ids` array of `str` objects. For the basket task, basket codes ascend along
    the rows from 0 without gaps, and a basket holds each of its items once, in the order of their ids.
    """

    user: np.ndarray
    item: np.ndarray
    user_ids: np.ndarray
    item_ids: np.ndarray
    basket: np.ndarray | None = None
    basket_ids: np.ndarray | None = None
    """Unique within a user, though two users may use the same one."""
    time: np.ndarray | None = None
    """float64 on a clock that all users share: seconds since 1970 for dates, otherwise the file's own numbers.
    Rows were ordered at full precision before this was rounded. A basket's rows all hold its earliest time."""
    ordered: bool = True
    """False when nothing says which of a user's baskets came first."""

    @property
    def pairs(self) -> np.ndarray:
        """A number for each row, the same for all rows of one user and one item."""
        return self.user.astype(np.int64) * len(self.item_ids) + self.item


@dataclass(frozen=True)
class Catalogue:
    """What is known of each item, row by row as in `Events.item_ids`."""

    category: np.ndarray
    """int32 [items]: an index into `labels`, or -1."""
    attributes: np.ndarray
    """int32 [items, width]: every label of the item, its category included, padded with -1."""
    labels: np.ndarray
    """The text of each category or attribute value."""
    titles: np.ndarray | None = None

    @staticmethod
    def empty(items: int) -> "Catalogue":
        return Catalogue(np.full(items, -1, np.int32), np.zeros((items, 0), np.int32), np.zeros(0, object))


@dataclass(frozen=True)
class Dataset:
    """Events and catalogue, with an account of how they were read."""

    events: Events
    catalogue: Catalogue
    notes: tuple[str, ...]
    """What was read and what was left out, with counts and reasons, a line each."""
    filters: dict[str, int]
    """The filters that were applied, for the protocol."""
