"""The candidates of each query, and what the counts say about each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from common.config import EvidenceConfig
from common.events import Catalogue
from common.evidence.pairs import Bag, Pairs, pair_sums, reach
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

    def describe(self, queries: Any, scores: Array, blocked: np.ndarray, k: int) -> tuple[np.ndarray, Features]:
        """At least k candidates for each query, -1 where they run out, and their features."""
        pairs, bags = Pairs(*(self.counts[name] for name in Pairs._fields)), self.bags(queries)
        reached = [reach(pairs, bag) for bag in bags]
        rows, n_items = blocked.shape
        items, score = top_k(scores, blocked, max(k, self.config.candidates))
        if self.config.nominees and items.shape[1] < n_items:
            support = np.zeros(blocked.size, np.float32)
            weights = bags[0].weights[0].take(reached[0].entry) * pairs.values[reached[0].pair, 0]
            np.add.at(support, reached[0].cell, weights)
            for bag in bags:
                support[bag.query * n_items + bag.item] += 1e3 * bag.weights[0]
            taken = blocked.copy()
            taken[np.nonzero(items >= 0)[0], items[items >= 0]] = True
            more, strength = top_k(support.reshape(blocked.shape), taken, self.config.nominees)
            items = np.hstack([items, np.where(strength > 0, more, -1)])
            score = np.asarray(_pick(scores, items))
        slots = np.flatnonzero(items >= 0)
        slot_of = np.zeros(blocked.size, np.int32)
        slot_of[slots // items.shape[1] * n_items + items.ravel()[slots]] = slots + 1
        blocks = [self.counts["facts"].take(items, axis=0), *self.task_features(queries, items)]
        for bag, found in zip(bags, reached, strict=True):
            blocks += pair_sums(pairs, bag, found, slot_of, items.size)
            blocks += self._matches(bag, items, slot_of.take(bag.query * n_items + bag.item))
        context = np.stack([np.bincount(bag.query, w, rows) for bag in bags for w in bag.weights], 1, dtype=np.float32)
        blocks = [block.reshape(*items.shape, -1) for block in blocks]
        return items, Features(np.where(items >= 0, score, 0), blocks, context)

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
