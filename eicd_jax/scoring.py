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
from common.topk import in_chunks
from eicd_jax.config import EICDConfig
from eicd_jax.encoder import Encoder, combine
from eicd_jax.intents import intent_space
from eicd_jax.packing import Layout
from eicd_jax.windows import padded_histories


@partial(jax.jit, static_argnames=("config", "mean"))
def _encode(config: EICDConfig, tables: Tables, items: Int[Array, "rows width"], mean: bool) -> Float[Array, "rows d"]:
    layout, lengths, flat = Layout(((len(items), items.shape[1]),)), jnp.sum(items >= 0, axis=1), items.ravel()
    x = [tables["items"][flat]] + ([tables["categories"][tables["category"][flat]]] if "category" in tables else [])
    outputs = Encoder(config, layout, last_only=not mean).apply(tables["encoder"], jnp.stack(x)[:, None], lengths[None])
    states = combine(jnp.asarray(outputs))[0]
    return intent_space(config, layout.mean(states, lengths)) if mean else states


def encode(config: EICDConfig, tables: Tables, histories: Spans, mean: bool = False) -> Float[Array, "rows d"]:
    """R^S at each history's last event, or else h_u, its mean over the history."""
    return _encode(config, tables, padded_histories(histories, config.max_length), mean)


@partial(jax.jit, static_argnames="config")
def score_items(config: EICDConfig, tables: Tables, states: Float[Array, "rows d"]) -> Float[Array, "rows items"]:
    """Eq. 27, or under the softmax loss the cosine over its temperature."""
    if config.loss != "softmax":
        return states @ tables["items"].T
    return (unit(states) / config.temperature) @ tables["items"].T * tables["inverse_lengths"]


def user_points(config: EICDConfig, tables: Tables, queries: Queries, devices: Devices) -> np.ndarray:
    """h_u for each query."""

    def chunk(tables: Tables, rows: np.ndarray) -> np.ndarray:
        return np.asarray(encode(config, tables, queries.visible[rows], mean=True))

    return in_chunks(chunk, tables, queries, 1, devices)
