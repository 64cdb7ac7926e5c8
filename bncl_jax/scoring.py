"""Scoring any basket with a trained BNCL, whether or not it or its user was in the graphs."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bncl_jax.config import BNCLConfig
from bncl_jax.network import repeat_bonus
from bncl_jax.propagation import inverse
from bncl_jax.queries import MAX_HISTORY, BasketQueries
from common.model import Tables


class Entries(NamedTuple):
    """Each query's distinct items, flat. Padding has a query past the last."""

    query: Int[Array, " entries"]
    item: Int[Array, " entries"]
    in_basket: Float[Array, " entries"]
    elsewhere: Float[Array, " entries"]
    """In how many of the user's other baskets."""


def entries_of(queries: BasketQueries, n_items: int) -> Entries:
    """Padded to a power of two that any one basket of up to `MAX_HISTORY` items fits, so that shapes rarely change."""
    owner, index = queries.visible.flat()
    other_query, other_item, _ = queries.other_purchases()
    keys = np.concatenate([owner * n_items + queries.visible.values[index], other_query * n_items + other_item])
    keys, entry = np.unique(keys, return_inverse=True)
    size = max(2 * MAX_HISTORY, 1 << len(keys).bit_length())
    padded = np.full(size, len(queries) * n_items)
    padded[: len(keys)] = keys
    counts = (np.bincount(part, minlength=size).astype(np.float32) for part in np.split(entry, [len(owner)]))
    return Entries._make([*np.divmod(padded, n_items), *counts])


@partial(jax.jit, static_argnames="config")
def score_items(config: BNCLConfig, tables: Tables, user: Int[Array, " rows"], entries: Entries) -> Array:
    """y = (1 - r) e_u·e_i + r e_b·e_i, and with `repeats` the bias and the bonus."""

    def pooled(table: Array, weights: Array, power: float) -> Array:
        sums = jax.ops.segment_sum(table[entries.item] * weights[:, None], entries.query, len(user))
        return sums * inverse(jax.ops.segment_sum(weights, entries.query, len(user)), power)

    users = pooled(tables["lent"], entries.in_basket + entries.elsewhere, 0.5)
    if "own" in tables:
        users += jnp.where(user[:, None] >= 0, tables["own"][user], 0)
    baskets = pooled(tables["basket_items"], entries.in_basket, 1)
    scores = (config.mix[0] * users + config.mix[1] * baskets) @ tables["items"].T
    if not config.repeats:
        return scores
    bonus = repeat_bonus(tables["gain"], entries.elsewhere)
    return (scores + tables["bias"]).at[entries.query, entries.item].add(bonus, mode="drop")
