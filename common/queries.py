"""What a model is asked, what it may learn from, and the answers that are kept from it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from common.events import Catalogue, Events
from common.spans import Spans


@dataclass(frozen=True)
class Queries:
    """Requests for a list each. They hold only items that the model knows."""

    user: np.ndarray
    """The user's code in the training data, or -1."""
    visible: Spans
    """A history, oldest first, or the items of a basket so far."""

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def blank(self) -> np.ndarray:
        """Where nothing is known, so that only popularity is left to go by."""
        return self.visible.lengths == 0


@dataclass(frozen=True)
class Holdout:
    """Queries and their right answers. An answer of -1 is an item that training never saw, and is always missed."""

    queries: Queries
    targets: Spans

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, rows: np.ndarray) -> "Holdout":
        return Holdout(self.queries[rows], self.targets[rows])

    def sample(self, rng: np.random.Generator, most: int) -> np.ndarray:
        """The ascending rows of a random sample."""
        return np.sort(rng.permutation(len(self))[:most])


@dataclass(frozen=True)
class TrainingData:
    """The training events alone, with codes of their own: no held-out event shapes even a table's size."""

    events: Events
    catalogue: Catalogue
    mask_seen: bool
    item_vectors: np.ndarray | None = None
    """[items, any width] to start from, with NaN rows for items that have none."""

    @property
    def n_items(self) -> int:
        return len(self.events.item_ids)

    @property
    def n_users(self) -> int:
        return len(self.events.user_ids)

    @property
    def popularity(self) -> np.ndarray:
        return np.bincount(self.events.item, minlength=self.n_items).astype(np.float32)
