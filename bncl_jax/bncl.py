"""BNCL (He et al., CIKM 2023, arXiv 2311.16334) as a model for the shared loop."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bncl_jax.config import BNCLConfig
from bncl_jax.dropping import Graphs, drop_probability, edge_importance
from bncl_jax.graphs import Graph
from bncl_jax.network import Network
from bncl_jax.objective import Batch, Corpus, bncl_loss
from bncl_jax.queries import BasketQueries
from bncl_jax.scoring import entries_of, score_items
from common.embedding import start_from
from common.keys import Chance, generator
from common.model import Model, Tables, Trainer
from common.negatives import Sampler
from common.queries import TrainingData
from common.sampling import deal, draw_unowned, rank_at_random
from common.shards import ALONE, Shard

STEPS = 4
"""Each step propagates the whole graphs, so an epoch has few, however large the data."""
MAX_BATCH = 32_768
MAX_TARGETS = 12


@partial(jax.jit, static_argnums=0)
def _drop_probabilities(config: BNCLConfig, graphs: Graphs) -> Any:
    chances = tuple(drop_probability(importance, config.drop_rate) for importance in edge_importance(graphs))
    return chances if config.drops == "consistent" else tuple(jnp.full_like(p, p.mean()) for p in chances)


@partial(jax.jit, static_argnums=0)
def _init(network: Network, attributes: Array, key: Array) -> Any:
    return network.init(key, attributes, method=Network.first_layer)


@partial(jax.jit, static_argnums=0)
def _tables(network: Network, params: Any, corpus: Corpus) -> Tables:
    net = network.bind(params)
    views = net(corpus.graphs, net.first_layer(corpus.attributes))
    tables = {"items": views.items, "basket_items": views.basket_items, "lent": views.by_user.lent}
    tables |= {} if net.users is None else {"own": views.by_user.own}
    return tables | ({"gain": net.gain, "bias": net.bias(corpus.graphs)} if net.config.repeats else {})


class BNCLTrainer(Trainer):
    def __init__(self, config: BNCLConfig, data: TrainingData, batch_size: int | None) -> None:
        events = data.events
        assert events.basket is not None
        self.config, self.data, self.basket = config, data, events.basket
        size = np.bincount(events.basket)
        self.basket_user = events.user[np.cumsum(size) - 1]
        self.steps = -(-len(size) // (batch_size or min(-(-len(size) // STEPS), MAX_BATCH)))
        self.targets = np.clip(np.round(config.target_share * size), 1, MAX_TARGETS).astype(int)
        n_labels = len(data.catalogue.labels) if config.attributes else 0
        self.network = Network(config, data.n_users, data.n_items, n_labels)
        graphs = Graphs(
            Graph.of(events.item, events.user, data.n_items, data.n_users),
            Graph.of(events.item, events.basket, data.n_items, len(size)),
        )
        pair = np.unique(events.user.astype(np.int64) * data.n_items + events.item, return_inverse=True)[1]
        arrays = jax.device_put((self.basket_user, pair, data.catalogue.attributes, Sampler.of(data.popularity)))
        self.constants = Corpus(graphs, _drop_probabilities(config, graphs), *arrays)

    def init(self, key: Array) -> tuple[Any, Any]:
        params = _init(self.network, self.constants.attributes, key)
        tables = params["params"]["item"]
        tables["items"] = start_from(tables["items"], self.data.item_vectors)
        return params, {}

    def batches(self, key: Array) -> Batch:
        """Each basket once, with fresh targets."""
        rng, events, count = generator(key), self.data.events, len(self.targets)
        rank = rank_at_random(rng, self.basket)
        edges = np.flatnonzero(rank < self.targets[self.basket])
        # The row after the last basket's is all padding, and is what basket -1 picks.
        targets, unbought = np.full((2, count + 1, self.targets.max()), -1, np.int32)
        targets[self.basket[edges], rank[edges]] = edges
        if self.config.loss == "bpr":
            draws = draw_unowned(rng, events.user, events.item, self.data.n_items, events.user[edges])
            unbought[self.basket[edges], rank[edges]] = draws
        baskets = deal(rng, np.arange(count), self.steps)
        return Batch._make([baskets, targets[baskets], unbought[baskets]])

    def loss(
        self, params: Any, memory: Any, constants: Corpus, batch: Batch, chance: Chance, shard: Shard = ALONE
    ) -> dict[str, Array]:
        return bncl_loss(self.network.bind(params), constants, batch, chance, shard)

    def export(self, params: Any, memory: Any) -> Tables:
        return _tables(self.network, params, self.constants)


class BNCL(Model):
    def prepare(self, data: TrainingData, batch_size: int | None) -> BNCLTrainer:
        return BNCLTrainer(self.config, data, batch_size)

    def scores(self, tables: Tables, queries: BasketQueries) -> Float[Array, "queries items"]:
        return score_items(self.config, tables, queries.user, entries_of(queries, len(tables["items"])))
