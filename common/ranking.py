"""From queries to lists. Evaluation and recommending both go through here."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from common.devices import Devices
from common.evidence.blend import FOLDS, Sample, blend_scores, fit_blend, sample_candidates
from common.evidence.features import Evidence
from common.keys import generator, named
from common.metrics import Lists, is_target
from common.model import Model, Tables
from common.queries import Holdout, Queries
from common.topk import in_chunks, top_k

MAX_BLEND_QUERIES = 30_000


@dataclass(frozen=True)
class Ranker:
    """A trained model, with count evidence if it has any."""

    model: Model
    tables: Tables
    popularity: np.ndarray
    mask_seen: bool
    evidence: Evidence | None = None
    blend: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "tables", jax.device_put(self.tables))
        object.__setattr__(self, "blend", jax.device_put(self.blend))

    def without_evidence(self) -> "Ranker":
        return replace(self, evidence=None, blend=None)

    def _blocked(self, queries: Queries, banned: np.ndarray | None) -> np.ndarray:
        blocked = np.zeros((len(queries), len(self.popularity)), bool)
        if banned is not None:
            blocked |= banned
        if self.mask_seen:
            owner, index = queries.visible.flat()
            blocked[owner, queries.visible.values[index]] = True
        return blocked

    def rank(
        self, queries: Queries, k: int, devices: Devices, banned: np.ndarray | None = None, out_of_fold: bool = False
    ) -> Lists:
        """The k best items for each query, leaving out those where `banned` is true.

        `out_of_fold` is for the validation queries: each is scored by the part of the blend that was not fitted on it.
        """
        if len(queries) == 0:
            return Lists.empty()
        k = min(k, len(self.popularity))

        def chunk(shared: Any, rows: np.ndarray) -> Lists:
            (tables, blend), part = shared, queries[rows]
            scores, blocked = self.model.scores(tables, part), self._blocked(part, banned)
            if self.evidence is None:
                lists = top_k(scores, blocked, k)
            else:
                items, features = self.evidence.describe(part, scores, blocked, k)
                folds = np.eye(FOLDS)[rows % FOLDS] if out_of_fold else np.full((len(rows), FOLDS), 1 / FOLDS)
                places, values = top_k(blend_scores(blend, features, folds), items < 0, k)
                lists = Lists(np.where(places < 0, -1, np.take_along_axis(items, places, axis=1)), values)
            if (blank := part.blank()[:, None]).any():
                popular = top_k(np.broadcast_to(np.log(self.popularity), blocked.shape), blocked, k)
                lists = Lists(*(np.where(blank, *pair) for pair in zip(popular, lists, strict=True)))
            return lists

        return in_chunks(chunk, (self.tables, self.blend), queries, len(self.popularity), devices)

    def with_evidence(self, evidence: Evidence, validation: Holdout, key: jax.Array, devices: Devices) -> "Ranker":
        """This ranker with `evidence`, weighed so as to find the validation targets."""
        chosen = validation.sample(generator(named(key, "queries")), MAX_BLEND_QUERIES)
        validation = validation[chosen]
        seed = generator(named(key, "candidates")).integers(2**31)

        def chunk(tables: Tables, rows: np.ndarray) -> Sample:
            part = validation[rows]
            scores, blocked = self.model.scores(tables, part.queries), self._blocked(part.queries, None)
            items, features = evidence.describe(part.queries, scores, blocked, 1)
            weights = evidence.interest(items.shape[1]) * (items >= 0)
            rng = np.random.default_rng([seed, rows[0]])
            return sample_candidates(rng, features, is_target(items, part.targets), weights)

        sample = in_chunks(chunk, self.tables, validation.queries, len(self.popularity), devices)
        return replace(self, evidence=evidence, blend=fit_blend(sample, chosen % FOLDS, named(key, "blend")))
