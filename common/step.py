"""The training step: a pure function of state, batch and key."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from common.compiling import apart
from common.config import TrainConfig
from common.keys import GOLDEN, Chance, generator, named
from common.model import Trainer
from common.rowwise import RowMoments, SomeRows, put_in, take_out, update_rows
from common.shards import ALONE, Shard


class TrainState(NamedTuple):
    step: Array
    phase: Array
    params: Any
    optimiser: Any
    average: Any
    """The moving average of `params`, which is what gets evaluated."""
    memory: Any
    rows: RowMoments | None = None
    """The optimiser of the trainer's large table, which `optimiser` then leaves out and `average` only copies."""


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

    @jax.jit
    def companions(params: Any) -> tuple[Any, Any, RowMoments | None]:
        by_rows = trainer.large_table and config.optimiser == "adam"
        dense, table = take_out(params, trainer.large_table) if by_rows else (params, None)
        rows = None if table is None else RowMoments.of(table)
        return make_optimiser(config).init(dense), jax.tree.map(jnp.copy, params), rows

    optimiser, average, rows = companions(params)
    phase = jnp.asarray(generator(named(key, "negatives")).integers(2**32, dtype="uint32"))
    return TrainState(jnp.zeros((), jnp.int32), phase, params, optimiser, average, memory, rows)


def _descend(config: TrainConfig, state: TrainState, gradients: Any) -> TrainState:
    updates, optimiser = make_optimiser(config).update(gradients, state.optimiser, state.params)
    params = optax.apply_updates(state.params, updates)
    # Early on the average spans only the last fifth of the steps, so that short runs are not held back by their start.
    decay = jnp.minimum(config.averaging, state.step / (state.step + 5))
    average = optax.incremental_update(params, state.average, 1 - decay)
    return TrainState(state.step + 1, state.phase + GOLDEN, params, optimiser, average, state.memory)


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
    given, path = (state.memory, constants, batch, Chance(key, state.phase), shard), trainer.large_table

    def differentiate(assemble: Callable[..., Any], *weights: Any) -> Any:
        def total(weights: Any) -> tuple[Array, dict[str, Array]]:
            terms = trainer.loss(assemble(*weights), *given)
            return jnp.asarray(sum(terms.values())), terms

        with jax.default_matmul_precision("BF16_BF16_F32") if config.precision == "bfloat16" else nullcontext():
            return shard.sum(jax.grad(total, has_aux=True)(weights))

    if state.rows is None:
        (gradients,), terms = differentiate(lambda params: params, state.params)
        return _descend(config, state, gradients), terms

    (params, table), (average, copy) = take_out(state.params, path), take_out(state.average, path)
    touched = shard.gather(trainer.touched(*given))
    numbers = jnp.unique(touched, size=len(touched), fill_value=len(table))
    before = apart(table[numbers])
    (gradients, row_gradient), terms = differentiate(
        lambda params, vectors: put_in(params, path, SomeRows(numbers, vectors)), params, before
    )
    vectors, rows = update_rows(config, state.rows, state.step + 1, SomeRows(numbers, before), row_gradient)
    state = _descend(config, state._replace(params=params, average=average), gradients)
    params, average = (
        put_in(x, path, y.at[numbers].set(vectors)) for x, y in ((state.params, table), (state.average, copy))
    )
    return state._replace(params=params, average=average, rows=rows), terms
