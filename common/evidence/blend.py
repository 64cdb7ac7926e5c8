"""A small network that adds count evidence to a model's score.

It is fitted on validation targets, since the model has seen the training ones and is overconfident about them. There
is one network for each fold of the validation queries, fitted on the other folds. Scoring each query with its own
fold's network gives an honest validation figure; everything else gets their mean.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from common.evidence.features import Features
from common.keys import generator, named
from common.losses import EXCLUDED, info_nce

FOLDS = 2
HIDDEN = 32
SAMPLED = 64
BATCH = 128
ROUNDS = 16
CHECKED = 4096


class Sample(NamedTuple):
    """Some candidates of each query, with every target among them."""

    inputs: Float[np.ndarray, "queries sampled features"]
    target: np.ndarray
    correction: np.ndarray
    """Added to a negative's logit, it makes up for the candidates that were left out."""


class Blend(nn.Module):
    """It starts as the model's own score, so that too little validation data does no harm."""

    @nn.compact
    def __call__(self, inputs: Float[Array, "... features"], score: Float[Array, "..."]) -> Float[Array, "..."]:
        hidden = nn.relu(nn.Dense(HIDDEN)(inputs))
        gain = self.param("gain", nn.initializers.ones, ())
        return gain * score + hidden @ self.param("output", nn.initializers.zeros, (HIDDEN,))


@jax.jit
def join(features: Features) -> Float[Array, "queries candidates features"]:
    """The blend's inputs. The first is the model's score, less that of its best item."""
    score = (features.score - features.score[:, :1])[..., None]
    context = jnp.concatenate([features.score[:, :1], jnp.log1p(features.context)], axis=1)[:, None]
    context = jnp.broadcast_to(context, (*score.shape[:2], context.shape[-1]))
    return jnp.concatenate([score, context, jnp.log1p(jnp.concatenate(features.counts, axis=-1))], axis=-1)


def _fold_scores(blend: Any, inputs: Float[Array, "... features"]) -> Float[Array, "folds ..."]:
    standard = (inputs - blend["mean"]) / blend["deviation"]
    return jnp.asarray(jax.vmap(lambda params: Blend().apply(params, standard, inputs[..., 0]))(blend["networks"]))


@jax.jit
def blend_scores(blend: Any, features: Features, folds: Float[Array, "queries folds"]) -> Float[Array, "queries n"]:
    """The candidates' scores, with each query's networks weighted by its row of `folds`."""
    return jnp.sum(_fold_scores(blend, join(features)) * folds.T[..., None], axis=0)


def sample_candidates(rng: np.random.Generator, features: Features, target: np.ndarray, weights: np.ndarray) -> Sample:
    """Priority sampling: keep the highest weight / uniform, which has a known chance of keeping each candidate."""
    priority = np.where(target, 1e30, weights / (1 - rng.random(weights.shape)))
    order = np.argsort(-priority, axis=1)
    rows, kept = np.arange(len(order))[:, None], order[:, :SAMPLED]
    threshold = priority[rows, order[:, SAMPLED, None]] if order.shape[1] > SAMPLED else 0
    weights, target = weights[rows, kept], target[rows, kept]
    correction = np.log(np.maximum(threshold / np.maximum(weights, 1e-9), 1))
    correction = np.where((weights > 0) & ~target, correction, EXCLUDED).astype(np.float32)
    return Sample(np.asarray(join(features))[rows, kept].astype(np.float16), target, correction)


def _losses(blend: Any, sample: Sample, weights: Float[Array, "folds queries"]) -> Float[Array, " folds"]:
    logits = _fold_scores(blend, jnp.asarray(sample.inputs, jnp.float32))
    losses = info_nce(logits, (logits + sample.correction)[..., None, :])
    weights = weights[..., None] * sample.target
    return jnp.sum(losses * weights, axis=(1, 2)) / jnp.maximum(jnp.sum(weights, axis=(1, 2)), 1)


def fit_blend(sample: Sample, fold: np.ndarray, key: Array) -> Any:
    """Fit each fold's network on the other folds, and keep the round in which it did best on its own."""
    rng = generator(named(key, "order"))
    useful = rng.permutation(np.flatnonzero(sample.target.any(axis=1)))
    checked = useful[:CHECKED] if len(useful) else np.zeros(1, int)
    own = (np.arange(FOLDS)[:, None] == fold).astype(np.float32)
    seen = sample.inputs[checked].astype(np.float32).reshape(-1, sample.inputs.shape[-1])
    scaling = {"mean": seen.mean(axis=0, dtype=float), "deviation": np.maximum(seen.std(axis=0, dtype=float), 0.3)}
    scaling = {name: values.astype(np.float32) for name, values in scaling.items()}
    networks = jax.jit(jax.vmap(lambda k: Blend().init(k, seen[0], seen[0, 0])))(jax.random.split(key, FOLDS))
    steps = max(len(useful) // BATCH, 10)
    optimiser = optax.adamw(optax.cosine_decay_schedule(1e-2, ROUNDS * steps), weight_decay=0.1)

    @jax.jit
    def step(networks: Any, moments: Any, batch: Sample, weights: Array) -> tuple[Any, Any]:
        gradients = jax.grad(lambda n: _losses(scaling | {"networks": n}, batch, weights).sum())(networks)
        updates, moments = optimiser.update(gradients, moments, networks)
        return optax.apply_updates(networks, updates), moments

    def rows(chosen: np.ndarray) -> Sample:
        return Sample(*(x[chosen] for x in sample))

    check, held_back = jax.jit(_losses), jax.device_put(rows(checked))
    rounds, moments = [networks], optimiser.init(networks)
    for _ in range(ROUNDS if len(useful) else 0):
        for batch in np.resize(rng.permutation(useful), (steps, BATCH)):
            networks, moments = step(networks, moments, rows(batch), 1 - own[:, batch])
        rounds.append(networks)
    best = np.argmin([check(scaling | {"networks": n}, held_back, own[:, checked]) for n in rounds], axis=0)
    return scaling | {"networks": jax.tree.map(lambda *xs: np.stack(xs)[best, np.arange(FOLDS)], *rounds)}
