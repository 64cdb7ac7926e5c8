"""Encoding histories with a trained EICD-Rec, and scoring the catalogue (Eq. 27)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from common.devices import Devices
from common.losses import unit
from common.model import Tables
from common.queries import Queries
from common.spans import Spans
from common.topk import FEW, in_chunks
from eicd_jax.config import EICDConfig
from eicd_jax.encoder import Encoder, combine
from eicd_jax.packing import Layout

WIDTHS = (6, 16)


@partial(jax.jit, static_argnames="config")
def _encode(config: EICDConfig, tables: Tables, items: Int[Array, "rows width"]) -> tuple[Array, Array]:
    layout, lengths, flat = Layout(((len(items), items.shape[1]),)), jnp.sum(items >= 0, axis=1), items.ravel()
    x = [tables["items"][flat]] + ([tables["categories"][tables["category"][flat]]] if "category" in tables else [])
    outputs = Encoder(config, layout).apply(tables["encoder"], jnp.stack(x)[:, None], lengths[None])
    states = combine(jnp.asarray(outputs))[0]
    return states[layout.last(lengths)], layout.mean(states, lengths)


def encode(config: EICDConfig, tables: Tables, histories: Spans) -> tuple[Array, Array]:
    """R^S at each history's last event, and its mean over the history."""
    histories = histories.last(config.max_length)
    widths = [width for width in WIDTHS if histories.lengths.max() <= width and len(histories) > FEW]
    return _encode(config, tables, histories.padded(min([*widths, config.max_length])))


@partial(jax.jit, static_argnames="config")
def score_items(config: EICDConfig, tables: Tables, states: Float[Array, "rows d"]) -> Float[Array, "rows items"]:
    """Eq. 27, or under the softmax loss the cosine over its temperature."""
    if config.loss == "bce":
        return states @ tables["items"].T
    return (unit(states) / config.temperature) @ tables["items"].T * tables["inverse_lengths"]


def intent_space(config: EICDConfig, pooled: Array) -> Array:
    """Pooled states as K-means and the contrastive losses compare them."""
    return unit(pooled) if config.contrast == "cosine" else pooled


def user_points(config: EICDConfig, tables: Tables, queries: Queries, devices: Devices) -> np.ndarray:
    """h_u for each query."""

    def chunk(tables: Tables, rows: np.ndarray) -> np.ndarray:
        return np.asarray(intent_space(config, encode(config, tables, queries.visible[rows])[1]))

    return in_chunks(chunk, tables, queries, 1, devices)
