"""A partial basket, with what else its user has bought."""

from dataclasses import dataclass

import numpy as np

from common.queries import Queries
from common.spans import Spans

MAX_HISTORY = 1024
"""A query sees at most this many of its user's other purchases: those nearest to its basket."""


@dataclass(frozen=True)
class BasketQueries(Queries):
    purchases: Spans
    """The user's purchases. Those of the query's own basket may be among them, and are never counted."""
    baskets: Spans
    """For the same purchases, their baskets' codes."""
    basket: np.ndarray
    """The code of the query's basket. A new one has the code that follows its user's last."""
    place: np.ndarray
    """Where the basket begins, or would begin, in the values of `purchases`."""
    time: np.ndarray
    """On the clock of `Events.time`, or NaN."""

    def other_purchases(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each purchase in another basket: its query, its item, and how many baskets later it was made."""
        start, stop = self.purchases.start, self.purchases.stop
        start = np.maximum(start, np.minimum(self.place - MAX_HISTORY // 2, stop - MAX_HISTORY))
        query, index = Spans(self.purchases.values, start, np.minimum(stop, start + MAX_HISTORY)).flat()
        gap = self.baskets.values[index] - self.basket[query]
        return query[gap != 0], self.purchases.values[index[gap != 0]], gap[gap != 0]

    def history(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `other_purchases`, with each basket's age: 1 for the nearest to the query's, an earlier one first."""
        query, item, gap = self.other_purchases()
        baskets, basket = np.unique((query << 32) + 2 * np.abs(gap) + (gap > 0), return_inverse=True)
        return query, item, (np.arange(len(baskets)) - np.searchsorted(baskets, baskets >> 32 << 32))[basket] + 1

    def blank(self) -> np.ndarray:
        return super().blank() & (self.purchases.lengths == 0)
