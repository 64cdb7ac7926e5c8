"""The training step: a pure function of state, batch and key."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from common.config import TrainConfig
from common.keys import GOLDEN, Chance, generator, named
from common.model import Trainer
from common.shards import ALONE, Shard


class TrainState(NamedTuple):
    step: Array
    phase: Array
    params: Any
    optimiser: Any
    average: Any
    """The moving average of `params`, which is what gets evaluated."""
    memory: Any


def make_optimiser(config: TrainConfig) -> optax.GradientTransformation:
    """Weight decay is decoupled. It spares biases and scales: parameters with one axis, or a name that says so."""

    def decays(path: tuple[Any, ...], x: Array) -> bool:
        return x.ndim > 1 and path[-1].key not in ("bias", "scale")

    directions = {
        "adam": optax.scale_by_adam(),
        "adagrad": optax.scale_by_rss(0.0, eps=1e-6),
        "momentum": optax.trace(0.9),
    }
    decay = optax.add_decayed_weights(config.weight_decay, lambda tree: jax.tree.map_with_path(decays, tree))
    return optax.chain(directions[config.optimiser], decay, optax.scale_by_learning_rate(config.learning_rate))


def init_state(trainer: Trainer, config: TrainConfig, key: Array) -> TrainState:
    params, memory = trainer.init(key)
    optimiser, average = jax.jit(lambda p: (make_optimiser(config).init(p), jax.tree.map(jnp.copy, p)))(params)
    phase = jnp.asarray(generator(named(key, "negatives")).integers(2**32, dtype="uint32"))
    return TrainState(jnp.zeros((), jnp.int32), phase, params, optimiser, average, memory)


def train_step(
    trainer: Trainer,
    config: TrainConfig,
    state: TrainState,
    constants: Any,
    batch: Any,
    key: Array,
    shard: Shard = ALONE,
) -> tuple[TrainState, dict[str, Array]]:
    """The next state and the batch's loss terms. Bind `trainer` and `config`, then `jit` or `pmap` the rest."""

    def total(params: Any) -> tuple[Array, dict[str, Array]]:
        terms = trainer.loss(params, state.memory, constants, batch, Chance(key, state.phase), shard)
        return jnp.asarray(sum(terms.values())), terms

    with jax.default_matmul_precision("BF16_BF16_F32") if config.precision == "bfloat16" else nullcontext():
        gradients, terms = shard.sum(jax.grad(total, has_aux=True)(state.params))
    updates, optimiser = make_optimiser(config).update(gradients, state.optimiser, state.params)
    params = optax.apply_updates(state.params, updates)
    # Early on the average spans only the last fifth of the steps, so that short runs are not held back by their start.
    decay = jnp.minimum(config.averaging, state.step / (state.step + 5))
    average = optax.incremental_update(params, state.average, 1 - decay)
    return TrainState(state.step + 1, state.phase + GOLDEN, params, optimiser, average, state.memory), terms
