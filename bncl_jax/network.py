"""BNCL's network: its tables, and their views from the two graphs."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bncl_jax.config import BNCLConfig
from bncl_jax.dropping import Graphs
from bncl_jax.propagation import UserView, fism, hypergraph_convolution, lightgcn, pool_baskets
from common.embedding import ItemEmbedding


class Views(NamedTuple):
    by_user: UserView
    basket_items: Float[Array, "items d"]
    """e_i^B."""
    baskets: Float[Array, "baskets d"]
    """e_b."""

    @property
    def items(self) -> Float[Array, "items d"]:
        """e_i = e_i^U + e_i^B."""
        return self.by_user.items + self.basket_items


def repeat_bonus(gain: Float[Array, "... 2"], count: Float[Array, "..."]) -> Float[Array, "..."]:
    """For an item in `count` of the user's other baskets: a step for the first, and more for each doubling."""
    return gain[..., 0] * (count > 0) + gain[..., 1] * jnp.log1p(count)


class Network(nn.Module):
    """Both graphs start from one item table, as in the authors' code."""

    config: BNCLConfig
    n_users: int
    n_items: int
    n_labels: int

    def setup(self) -> None:
        config, d = self.config, self.config.dimensions
        initializer = nn.initializers.xavier_uniform() if config.loss == "bpr" else nn.initializers.normal(0.1)
        self.item = ItemEmbedding(self.n_items, self.n_labels, d, initializer)
        free_users = config.backbone == "bprmf" or (config.backbone == "lightgcn" and config.user_vectors)
        self.users = self.param("users", initializer, (self.n_users, d)) if free_users else None
        if config.backbone == "fism":
            self.history = self.param("history", initializer, (self.n_items, d))
        if config.repeats:
            self.gain = self.param("gain", nn.initializers.ones, (2,))
            self.popularity_gain = self.param("popularity_gain", nn.initializers.ones, ())

    def first_layer(self, attributes: Int[Array, "items width"]) -> Float[Array, "items d"]:
        return self.item(jnp.arange(self.n_items), attributes)

    def __call__(self, graphs: Graphs, items: Float[Array, "items d"]) -> Views:
        config = self.config
        if config.backbone == "fism":
            by_user = fism(graphs.users, self.history, items)
        else:
            by_user = lightgcn(graphs.users, self.users, items, config.layers if config.backbone == "lightgcn" else 0)
        if not config.hypergraph:
            return Views(by_user, jnp.zeros_like(items), jnp.zeros((graphs.baskets.n_groups, items.shape[1])))
        basket_items = hypergraph_convolution(graphs.baskets, items, config.layers)
        return Views(by_user, basket_items, pool_baskets(graphs.baskets, basket_items))

    def bias(self, graphs: Graphs) -> Float[Array, " items"]:
        return self.popularity_gain * jnp.log(graphs.users.item_degrees() + 0.5)
