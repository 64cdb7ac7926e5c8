"""EICD-Rec's network: an item tower and a category tower of filter blocks (Eq. 1–12)."""

from functools import partial, reduce
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from common.embedding import ItemEmbedding
from common.keys import Noise
from eicd_jax.config import EICDConfig
from eicd_jax.filters import dual_scale_filter, make_filter
from eicd_jax.packing import Layout

POSITION_SHARE = 0.05
"""Every row updates the first few position vectors, which at full scale would soon drown the items'."""

initializer = nn.initializers.normal(0.02)
Slots = Float[Array, "views slots d"]


def _dropout(noise: Noise | None, name: str, x: Slots, rate: float) -> Slots:
    return x if noise is None else noise.dropout(name, x, rate)


class Block(nn.Module):
    """The filter (Eq. 3–8), then the feed-forward network (Eq. 10–11)."""

    config: EICDConfig
    layout: Layout

    @nn.compact
    def __call__(self, x: Slots, lengths: Int[Array, "views rows"], noise: Noise | None) -> Slots:
        config, d = self.config, self.config.dimensions
        if config.mixer != "none":
            bins = config.max_length // 2 + 1
            low = self.param("low", initializer, (2, bins - bins // 2, d))
            high = self.param("high", initializer, (2, bins // 2, d))
            widest = int(self.layout.widths.max())
            mix = make_filter(dual_scale_filter(low, high), config.max_length, widest, config.mixer == "causal")
            filtered = self.layout.by_bucket(mix, jnp.where(self.layout.filled(lengths)[..., None], x, 0))
            x = nn.LayerNorm()(x + _dropout(noise, f"{self.name} filter", filtered, config.dropout))
        dense = partial(nn.Dense, d, kernel_init=initializer)
        fed = dense()(nn.gelu(dense()(x)))
        return nn.LayerNorm()(x + _dropout(noise, f"{self.name} feed-forward", fed, config.dropout))


class Tower(nn.Module):
    """Eq. 1 or 2, then the blocks. Noise switches dropout on."""

    config: EICDConfig
    layout: Layout

    @nn.compact
    def __call__(self, x: Slots, lengths: Int[Array, "views rows"], noise: Noise | None) -> Slots:
        config, layout = self.config, self.layout
        positions = self.param("positions", initializer, (config.max_length, config.dimensions))
        # Counting back from the last event would tell a causal model how many events are still to come.
        place = layout.place - lengths[:, layout.row] * (config.mixer == "circular")
        x = _dropout(noise, "input", x + POSITION_SHARE * positions[place], config.dropout)
        for _ in range(config.layers):
            x = Block(config, layout)(x, lengths, noise)
        return x


class Encoder(nn.Module):
    """One tower for each leading row of `x`: R^i, then R^o."""

    config: EICDConfig
    layout: Layout

    @nn.compact
    def __call__(
        self, x: Float[Array, "towers views slots d"], lengths: Int[Array, "views rows"], noise: Noise | None = None
    ) -> Float[Array, "towers views slots d"]:
        towers = nn.vmap(Tower, in_axes=(0, None, 0), variable_axes={"params": 0}, split_rngs={"params": True})
        noise = noise and noise.fold(jnp.arange(len(x))[:, None, None])
        return towers(self.config, self.layout, name="towers")(x, lengths, noise)


def combine(towers: Float[Array, "towers ... d"]) -> Float[Array, "... d"]:
    """Eq. 12: R^S = R^i + R^o. On a CPU, `sum` over so short an axis is ten times slower than adding."""
    return reduce(jnp.add, jnp.unstack(towers))


class Labels(NamedTuple):
    """Each item's category, numbered from 0 with one more code for having none, and its attributes."""

    category: Int[Array, " items"]
    attributes: Int[Array, "items width"]


class Embeddings(nn.Module):
    """E^i and E^o. With no categories there is no second tower."""

    config: EICDConfig
    n_items: int
    n_labels: int
    n_categories: int

    def setup(self) -> None:
        d = self.config.dimensions
        self.item = ItemEmbedding(self.n_items, self.n_labels, d, initializer)
        self.mask = self.param("mask", initializer, (2 if self.n_categories else 1, 1, d))
        if self.n_categories:
            self.categories = self.param("categories", initializer, (self.n_categories, d))

    def __call__(self, items: Int[Array, " n"], labels: Labels) -> Float[Array, "towers n d"]:
        vectors = self.items(items, labels)
        return jnp.stack([vectors, self.categories[labels.category[items]]] if self.n_categories else [vectors])

    def items(self, items: Int[Array, " n"], labels: Labels) -> Float[Array, "n d"]:
        return self.item(items, labels.attributes)
