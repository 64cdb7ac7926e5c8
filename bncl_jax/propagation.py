"""LightGCN on the user-item graph, and light convolution on the basket hypergraph."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from bncl_jax.graphs import Graph, neighbour_sums


class UserView(NamedTuple):
    users: Float[Array, "users d"]
    """e_u."""
    items: Float[Array, "items d"]
    """e_i^U."""
    own: Float[Array, "users d"]
    lent: Float[Array, "items d"]
    """e_u = own_u + Σ lent_i / √(number of purchases), which also serves a user or a purchase that is new."""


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


def inverse(degrees: Float[Array, " n"], power: float) -> Float[Array, "n 1"]:
    """degrees ** -power, and 0 for a node without edges."""
    return jnp.where(degrees > 0, jnp.where(degrees > 0, degrees, 1) ** -power, 0)[:, None]


def lightgcn(
    graph: Graph, users: Float[Array, "users d"] | None, items: Float[Array, "items d"], layers: int
) -> UserView:
    """The mean of layers 0 … K of D^-½ A D^-½. Without `users`, they start at zero, which halves the products."""
    user_scale, item_scale = inverse(graph.group_degrees(), 0.5), inverse(graph.item_degrees(), 0.5)
    own = jnp.zeros((graph.n_groups, items.shape[1])) if users is None else users
    user = users
    item: Array | None = items
    user_sum, item_sum, lent = own, items, jnp.zeros_like(items)
    for _ in range(layers):
        sent = None if item is None else item_scale * item
        item = None if user is None else item_scale * neighbour_sums(graph, user_scale * user, to_items=True)
        user = None if sent is None else user_scale * neighbour_sums(graph, sent, to_items=False)
        if sent is not None and user is not None:
            user_sum, lent = user_sum + user, lent + sent
        if item is not None:
            item_sum = item_sum + item
    return UserView(*(x / (layers + 1) for x in (user_sum, item_sum, own, lent)))


def fism(graph: Graph, history: Float[Array, "items d"], items: Float[Array, "items d"]) -> UserView:
    """A user is the sum of a second item table over their purchases, over the root of their number."""
    users = inverse(graph.group_degrees(), 0.5) * neighbour_sums(graph, history, to_items=False)
    return UserView(users, items, jnp.zeros_like(users), history)


def hypergraph_convolution(graph: Graph, items: Float[Array, "items d"], layers: int) -> Float[Array, "items d"]:
    """e_i^B: the mean of layers 0 … K of D^-½ H B^-1 Hᵀ D^-½, without forming H Hᵀ."""
    item_scale, basket_scale = inverse(graph.item_degrees(), 0.5), inverse(graph.group_degrees(), 1)
    total = items
    for _ in range(layers):
        baskets = basket_scale * neighbour_sums(graph, item_scale * items, to_items=False)
        items = item_scale * neighbour_sums(graph, baskets, to_items=True)
        total = total + items
    return total / (layers + 1)


def neighbour_means(graph: Graph, x: Float[Array, "senders d"], to_items: bool = False) -> Float[Array, "receivers d"]:
    """On the hypergraph and e_i^B, this is e_b."""
    return inverse(graph.item_degrees() if to_items else graph.group_degrees(), 1) * neighbour_sums(graph, x, to_items)
