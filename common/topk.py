"""The best items of each row of scores, and the chunks that keep those rows within bounded memory."""

import math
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
CACHED_SCORES = 2**17
"""The host works on about this many at a time, which stay in its cache."""


@partial(jax.jit, static_argnames="k")
def _on_device(scores: Float[Array, "rows items"], blocked: Bool[Array, "rows items"], k: int) -> Any:
    return jax.lax.top_k(jnp.where(blocked, -jnp.inf, scores), k)[::-1]


def _lowest(costs: np.ndarray, k: int) -> np.ndarray:
    return np.argpartition(costs, k - 1)[:, :k]


def _on_host(scores: np.ndarray, blocked: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Item i is in group i mod `groups`. The k best items are in the k groups with the best maxima."""
    n, size = scores.shape[1], math.isqrt(scores.shape[1] // k)
    groups, few = -(-n // size), min(max(CACHED_SCORES // n, 1), len(scores))
    items, values = np.empty((len(scores), k), np.int32), np.empty((len(scores), k), np.float32)
    buffer, offsets = np.full((few, size * groups), np.inf, np.float32), groups * np.arange(size)[:, None]
    for start in range(0, len(scores), few):
        rows, costs = slice(start, start + few), buffer[: len(scores) - start]
        row = np.arange(len(costs))[:, None]
        np.copyto(np.negative(scores[rows], out=costs[:, :n]), np.inf, where=blocked[rows])
        near = (_lowest(costs.reshape(-1, size, groups).min(axis=1), k)[:, None] + offsets).reshape(len(costs), -1)
        best = near[row, _lowest(costs.take(near + row * costs.shape[1]), k)]
        items[rows] = best = best[row, np.argsort(costs[row, best])]
        values[rows] = -costs[row, best]
    return items, values


def top_k(scores: Float[Array, "rows items"] | np.ndarray, blocked: np.ndarray, k: int) -> Lists:
    """The k best of the items that are not blocked. The order of equal scores depends on their row alone."""
    k = min(k, scores.shape[1])
    on_cpu = jax.default_backend() == "cpu"
    items, values = (
        _on_host(np.asarray(scores), blocked, k) if on_cpu else jax.device_get(_on_device(scores, blocked, k))
    )
    return Lists(np.where(values > -np.inf, items, -1), values)


def in_chunks(
    function: Callable[[Any, np.ndarray], Any], shared: Any, queries: Queries, n_items: int, devices: Devices
) -> Any:
    """Join `function(shared, rows)` over chunks of the queries' row numbers. It returns arrays with a row for each.

    A chunk holds queries of like length, and has one of three sizes, so that few shapes are ever compiled.
    """
    count = len(queries)
    if count == 1:
        return function(shared, np.zeros(1, int))
    size = FEW if count <= FEW else int(np.clip(CHUNK_SCORES // n_items, FEW, CHUNK_ROWS))
    order = np.argsort(queries.visible.lengths, kind="stable")
    chunks = order[np.minimum(np.arange(count + -count % size), count - 1)].reshape(-1, size)
    results = devices.map(function, shared, list(chunks))
    place = np.argsort(order)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[place], *results)
