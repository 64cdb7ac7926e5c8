"""Implicit intents: K-means on the users' pooled states (Eq. 19)."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from common.devices import Devices
from common.keys import generator, named
from common.kmeans import kmeans
from common.losses import unit
from common.queries import Queries
from eicd_jax.config import ViewConfig

KMEANS_ITERATIONS = 8
KMEANS_USERS = 40_000
"""The intents of more users than this are found from a fresh sample each epoch."""


def intent_space(config: ViewConfig, pooled: Array) -> Array:
    """Pooled states as K-means and the contrastive losses compare them."""
    return unit(pooled) if config.contrast == "cosine" else pooled


@cache
def _kmeans_step(devices: Devices) -> Any:
    return devices.compile(partial(kmeans, iterations=KMEANS_ITERATIONS))


def find_intents(
    points_of: Callable[[Queries, Devices], np.ndarray],
    histories: Queries,
    centroids: Float[Array, "intents d"],
    key: Array,
    devices: Devices,
) -> Float[Array, "intents d"]:
    """The E-step, starting from the last centroids unless those are still zero."""
    rng = generator(named(key, "k-means"))
    points = points_of(histories[rng.permutation(len(histories))[:KMEANS_USERS]], devices)
    spares = np.resize(points, centroids.shape)
    arguments = devices.replicate((centroids if centroids.any() else spares, points, spares))
    return devices.first(_kmeans_step(devices)(*arguments))
