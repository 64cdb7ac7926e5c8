"""The candidates of each query, and what the counts say about each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from common.config import EvidenceConfig
from common.events import Catalogue
from common.evidence.pairs import Bag, Pairs, pair_sums, strongest
from common.queries import TrainingData
from common.topk import top_k


class Features(NamedTuple):
    """The model's own scores, and blocks of counts. The blend joins them on the device."""

    score: np.ndarray
    """[queries, candidates]."""
    counts: list[np.ndarray]
    """[queries, candidates, any] each, none negative."""
    context: np.ndarray
    """[queries, any], not negative."""


def _groups(catalogue: Catalogue) -> np.ndarray:
    """[2, items]: each item's category, and the rarest of its other attributes, such as its brand. 0 means none."""
    labels = np.pad(catalogue.attributes + 1, [(0, 0), (1, 0)])
    rarity = np.where(
        (labels > 0) & (labels != catalogue.category[:, None] + 1), 1 / np.bincount(labels.ravel())[labels], 0
    )
    return np.stack([catalogue.category + 1, labels[np.arange(len(labels)), rarity.argmax(axis=1)]])


def _repeat_rates(data: TrainingData) -> np.ndarray:
    """Each item's repeat purchases for each buyer, shrunk towards 0."""
    bought = np.unique(data.events.user.astype(np.int64) * data.n_items + data.events.item)
    buyers = np.bincount(bought % data.n_items, minlength=data.n_items)
    return (data.popularity - buyers) / (buyers + 3)


@jax.jit
def _pick(scores: Float[Array, "rows items"], items: Int[Array, "rows k"]) -> Float[Array, "rows k"]:
    return jnp.take_along_axis(scores, items, axis=1)


@dataclass(frozen=True)
class Evidence(ABC):
    """Counts from the training events. A task says which events form pairs, and which items stand for a query."""

    config: EvidenceConfig
    counts: dict[str, np.ndarray]

    @classmethod
    def count(cls, config: EvidenceConfig, data: TrainingData) -> Self:
        groups = _groups(data.catalogue)
        facts = [data.popularity, 10 * _repeat_rates(data)]
        facts += [np.bincount(group, data.popularity)[group] * (group > 0) for group in groups]
        shared = {"groups": groups, "facts": np.stack(facts, axis=1, dtype=np.float32)}
        return cls(config, shared | cls.task_counts(config, data))

    @staticmethod
    @abstractmethod
    def task_counts(config: EvidenceConfig, data: TrainingData) -> dict[str, np.ndarray]:
        """The fields of `Pairs`, and anything that `task_features` needs."""

    @abstractmethod
    def bags(self, queries: Any) -> list[Bag]:
        """The items behind each query. The first weighting of the first bag nominates candidates."""

    def task_features(self, queries: Any, items: np.ndarray) -> list[np.ndarray]:
        """More blocks of counts for [queries, candidates] items."""
        return []

    def interest(self, width: int) -> np.ndarray:
        """How likely the candidate in each column is to matter, up to a factor."""
        return 1 / (10 + np.arange(width) % self.config.candidates)

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(*(self.counts[name] for name in Pairs._fields))

    @cached_property
    def _support(self) -> sparse.csr_array:
        """[2 × items, items]: each item's cosines, and below them a far larger weight on each item itself."""
        pairs, n = self._pairs, len(self.counts["facts"])
        cosines = sparse.csr_array((pairs.values[:, 0].copy(), pairs.partner, pairs.first.astype(np.int32)), (n, n))
        return sparse.vstack([cosines, 1e3 * sparse.eye_array(n, dtype=np.float32, format="csr")], format="csr")

    def _nominate(self, bags: list[Bag], taken: np.ndarray) -> np.ndarray:
        """[queries, nominees] of the items not `taken`: the bags' own, then the first bag's strongest partners."""
        rows, n_items = taken.shape
        parts = [(bags[0].weights[0], bags[0].query, bags[0].item)]
        parts += [(bag.weights[0], bag.query, n_items + bag.item) for bag in bags if bag.through_pairs != 0]
        weights, query, source = map(np.concatenate, zip(*parts, strict=True))
        chosen = sparse.csr_array((weights, (query.astype(np.int32), source.astype(np.int32))), (rows, 2 * n_items))
        support = chosen @ self._support
        query = np.repeat(np.arange(rows), np.diff(support.indptr))
        free = np.flatnonzero(~taken.take(query * n_items + support.indices))
        best, rank = strongest(query[free], support.data[free], self.config.nominees)
        nominees = np.full((rows, self.config.nominees), -1, np.int32)
        nominees[query[free[best]], rank] = support.indices[free[best]]
        return nominees

    def describe(self, queries: Any, scores: Array, blocked: np.ndarray, k: int) -> tuple[np.ndarray, Features]:
        """At least k candidates for each query, -1 where they run out, and their features."""
        bags, (items, score) = self.bags(queries), top_k(scores, blocked, max(k, self.config.candidates))
        if self.config.nominees and items.shape[1] < blocked.shape[1]:
            taken = blocked.copy()
            taken[np.nonzero(items >= 0)[0], items[items >= 0]] = True
            items = np.hstack([items, self._nominate(bags, taken)])
            score = np.asarray(_pick(scores, items))
        slots, slot_of = np.flatnonzero(items >= 0), np.zeros(blocked.shape, np.int32)
        slot_of[slots // items.shape[1], items.take(slots)] = slots + 1
        blocks = [self.counts["facts"].take(items, axis=0), *self.task_features(queries, items)]
        for bag in bags:
            blocks += [] if bag.through_pairs == 0 else pair_sums(self._pairs, bag, slot_of, items.size)
            blocks += self._matches(bag, items, slot_of[bag.query, bag.item])
        totals = [np.bincount(bag.query, weights, len(items)) for bag in bags for weights in bag.weights]
        blocks = [block.reshape(*items.shape, -1) for block in blocks]
        return items, Features(np.where(items >= 0, score, 0), blocks, np.stack(totals, axis=1, dtype=np.float32))

    def _matches(self, bag: Bag, items: np.ndarray, slot: np.ndarray) -> list[np.ndarray]:
        """The bag's weight on the candidate itself, on its category and on its other group."""
        blocks = [_totals(slot, bag.weights, items.size + 1)[1:]]
        for group in self.counts["groups"]:
            present, code = np.unique(group[bag.item], return_inverse=True)
            column = np.full(int(group.max()) + 1, len(present))
            column[present[present > 0]] = np.flatnonzero(present > 0)
            width = len(present) + 1
            totals = _totals(bag.query * width + code, bag.weights, len(items) * width)
            blocks.append(totals.take(np.arange(len(items))[:, None] * width + column[group[items]], axis=0))
        return blocks


def _totals(index: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """[size, weightings]: the weights summed by index."""
    totals = np.zeros((size, len(weights)), np.float32)
    np.add.at(totals, index, weights.T)
    return totals
