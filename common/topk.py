"""The best items of each row of scores, and the chunks that keep those rows within bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from common.devices import Devices
from common.metrics import Lists
from common.queries import Queries

FEW = 16
"""Up to this many queries share one compiled shape, whatever their lengths."""
CHUNK_ROWS = 256
CHUNK_SCORES = 2**25


@partial(jax.jit, static_argnames="k")
def _top_k(scores: Float[Array, "rows items"], blocked: Bool[Array, "rows items"], k: int) -> Any:
    return jax.lax.top_k(jnp.where(blocked, -jnp.inf, scores), k)


def top_k(scores: Float[Array, "rows items"] | np.ndarray, blocked: np.ndarray, k: int) -> Lists:
    """The k best of the items that are not blocked. Equal scores come in the order of the items' codes."""
    values, items = jax.device_get(_top_k(scores, blocked, min(k, scores.shape[1])))
    return Lists(np.where(values > -np.inf, items, -1), values)


def in_chunks(
    function: Callable[[Any, np.ndarray], Any], shared: Any, queries: Queries, n_items: int, devices: Devices
) -> Any:
    """Join `function(shared, rows)` over chunks of the queries' row numbers. It returns arrays with a row for each.

    A chunk holds queries of like length, and has one of three sizes, so that few shapes are ever compiled.
    """
    count = len(queries)
    size = 1 if count == 1 else FEW if count <= FEW else int(np.clip(CHUNK_SCORES // n_items, FEW, CHUNK_ROWS))
    order = np.argsort(queries.visible.lengths, kind="stable")
    chunks = order[np.minimum(np.arange(count + -count % size), count - 1)].reshape(-1, size)
    results = devices.map(function, shared, list(chunks))
    place = np.argsort(order)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[place], *results)
