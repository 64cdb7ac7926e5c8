"""BNCL's loss on one batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bncl_jax.contrastive import Nodes, cross_behaviour_loss, within_behaviour_loss
from bncl_jax.dropping import Graphs, drop_edges
from bncl_jax.network import Network, Views, repeat_bonus
from common.keys import Chance, Noise, named
from common.losses import EXCLUDED, bpr, info_nce
from common.negatives import Negatives, Sampler, draw_negatives
from common.shards import ALONE, Shard

CONTRASTED = 1024
"""The paper's batch size. Of a larger batch, only this many rows are contrasted."""


class Corpus(NamedTuple):
    graphs: Graphs
    drop_probabilities: tuple[Float[Array, " edges"], Float[Array, " edges"]]
    basket_user: Int[Array, " baskets"]
    pair: Int[Array, " edges"]
    """The same number for all edges between one user and one item."""
    attributes: Int[Array, "items width"]
    sampler: Sampler


class Batch(NamedTuple):
    """Padded with -1."""

    baskets: Int[Array, " rows"]
    targets: Int[Array, "rows targets"]
    """Edges of the row's basket."""
    unbought: Int[Array, "rows targets"]
    """For BPR, an item that the row's user has never bought."""


def hide(graphs: Graphs, targets: Int[Array, "rows targets"]) -> Graphs:
    """A target that stayed an edge would teach the model to copy."""
    edges = len(graphs.users.item)
    kept = jnp.ones(edges).at[jnp.where(targets >= 0, targets, edges)].set(0, mode="drop")
    return Graphs(*(graph.keeping(kept) for graph in graphs))


def _tally(group: Array, n_groups: int, chosen: Array, column: Array, weights: Array, n: int) -> Float[Array, "rows n"]:
    """For each chosen group and each of n negatives, the weight of the edges between them."""
    row = jnp.full(n_groups, len(chosen)).at[chosen].min(jnp.arange(len(chosen)))
    return jnp.zeros((len(chosen), n)).at[row[group], column].add(weights, mode="drop")[row[chosen]]


def hidden_target_loss(
    net: Network, corpus: Corpus, graphs: Graphs, views: Views, query: Array, mine: Batch, negatives: Negatives
) -> Float[Array, "rows targets"]:
    """A softmax for each hidden item, against the shared negatives that are not in its basket."""
    users, baskets, n = graphs.users, corpus.graphs.baskets, len(negatives.items)
    items, column = users.item[mine.targets], negatives.column(jnp.arange(users.n_items))[users.item]
    right, wrong = jnp.einsum("rd,rtd->rt", query, views.items[items]), query @ views.items[negatives.items].T
    if net.config.repeats:
        bias, bought = net.bias(graphs), jax.ops.segment_sum(users.weights, corpus.pair, len(corpus.pair))
        right += bias[items] + repeat_bonus(net.gain, bought[corpus.pair[mine.targets]])
        counts = _tally(users.group, users.n_groups, corpus.basket_user[mine.baskets], column, users.weights, n)
        wrong += bias[negatives.items] + repeat_bonus(net.gain, counts)
    inside = _tally(baskets.group, baskets.n_groups, mine.baskets, column, baskets.weights, n) > 0
    return info_nce(right, jnp.where(inside, EXCLUDED, wrong + negatives.correction)[:, None])


def bncl_loss(net: Network, corpus: Corpus, batch: Batch, chance: Chance, shard: Shard = ALONE) -> dict[str, Array]:
    """The main loss, λ‖Θ‖², α₁ L_cross and α₂ L_within. Every device propagates the whole graphs."""
    config, mine = net.config, Batch(*map(shard.take, batch))
    graphs = hide(corpus.graphs, batch.targets) if config.loss == "softmax" else corpus.graphs
    first = net.first_layer(corpus.attributes)
    views, edge_item = net(graphs, first), graphs.users.item
    user, item = corpus.basket_user[mine.baskets], edge_item[mine.targets]
    query = config.mix[0] * views.by_user.users[user] + config.mix[1] * views.baskets[mine.baskets]
    query = Noise.of(named(chance.key, "dropout"), mine.baskets).dropout("query", query, config.dropout)
    if config.loss == "softmax":
        negatives = draw_negatives(corpus.sampler, chance.phase, config.negatives)
        losses = hidden_target_loss(net, corpus, graphs, views, query, mine, negatives)
        terms = {"softmax": shard.share_of_mean(losses, mine.targets >= 0)}
    else:
        losses = bpr(*(jnp.einsum("rd,rtd->rt", query, views.items[items]) for items in (item, mine.unbought)))
        terms = {"bpr": shard.share_of_mean(losses, mine.unbought >= 0)}
    if config.l2:
        lengths = jnp.sum(first**2, axis=1)
        squares = lengths[item] + lengths[mine.unbought] * (mine.unbought >= 0)
        squares += 0 if net.users is None else jnp.sum(net.users**2, axis=1)[user, None]
        terms["l2"] = config.l2 * shard.share_of_mean(squares, mine.targets >= 0)
    cross = config.cross_weight > 0 and config.hypergraph
    if cross or config.within_weight > 0:
        augmented = net(drop_edges(graphs, corpus.drop_probabilities, named(chance.key, "augmentation")), first)
        baskets, edges = batch.baskets[:CONTRASTED], batch.targets[:CONTRASTED, 0]
        nodes = Nodes(
            *(jnp.where(baskets >= 0, x, -1) for x in (corpus.basket_user[baskets], baskets, edge_item[edges]))
        )
        if cross:
            terms["cross"] = config.cross_weight * cross_behaviour_loss(
                augmented, nodes, config.contrast_temperature, shard
            )
        if config.within_weight > 0:
            within = within_behaviour_loss(
                views, augmented, nodes, config.contrast_temperature, config.hypergraph, shard
            )
            terms["within"] = config.within_weight * within
    return terms
