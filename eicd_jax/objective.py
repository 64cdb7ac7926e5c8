"""EICD-Rec's loss on one batch (Eq. 13–15 and 28)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from common.keys import Chance, Noise, named
from common.kmeans import nearest
from common.losses import binary_cross_entropy, info_nce, unit
from common.negatives import Negatives, Sampler, draw_negatives
from common.shards import ALONE, Shard
from eicd_jax.augment import augment
from eicd_jax.config import EICDConfig
from eicd_jax.contrastive import intent_contrastive_loss, sequence_contrastive_loss
from eicd_jax.encoder import Embeddings, Encoder, Labels, combine
from eicd_jax.packing import Layout
from eicd_jax.scoring import intent_space

CATEGORY_NEGATIVES = 512


class Corpus(NamedTuple):
    """The training events, and each training row's place among them."""

    items: Int[Array, " events"]
    users: Int[Array, " events"]
    start: Int[Array, " windows"]
    length: Int[Array, " windows"]
    labels: Labels
    item_sampler: Sampler
    category_sampler: Sampler


class Rows(NamedTuple):
    """One device's rows of a batch."""

    layout: Layout
    window: Int[Array, " rows"]
    lengths: Int[Array, " rows"]
    events: Int[Array, " slots+rows"]
    """The event in each slot, then the one that follows each row. Padding repeats the latter."""


class Targets(NamedTuple):
    """The slots that predict, and for each of the next few events its index in `Rows.events` and its weight."""

    slots: Any
    row: Any
    events: Int[Array, "ahead n"]
    weights: Float[Array, "ahead n"]


def lay_out(corpus: Corpus, widths: tuple[int, ...], batch: tuple[Array, ...], shard: Shard) -> Rows:
    mine = [shard.take(bucket) for bucket in batch]
    layout = Layout(tuple((len(bucket), width) for bucket, width in zip(mine, widths, strict=True)))
    window = jnp.concatenate(mine)
    start, lengths = corpus.start[window], jnp.where(window >= 0, corpus.length[window], 0)
    inputs = start[layout.row] + jnp.minimum(layout.place, lengths[layout.row])
    return Rows(layout, window, lengths, jnp.concatenate([inputs, start + lengths]))


def find_targets(config: EICDConfig, rows: Rows) -> Targets:
    layout, n_slots = rows.layout, len(rows.layout.row)
    if config.mixer == "circular":
        row = jnp.arange(len(rows.lengths))
        return Targets(layout.last(rows.lengths), row, (n_slots + row)[None], (rows.lengths > 0)[None] * 1.0)
    ahead = jnp.arange(3 if config.lookahead and config.loss == "softmax" else 1)[:, None]
    left = rows.lengths[layout.row] - layout.place - 1 - ahead
    index = jnp.where(left > 0, jnp.arange(n_slots) + 1 + ahead, n_slots + layout.row)
    return Targets(slice(None), layout.row, index, (left >= 0) * config.lookahead**ahead)


def softmax_loss(
    states: Float[Array, "n d"], positives: Float[Array, "ahead n d"], negatives: Float[Array, "m d"], offsets: Array
) -> Float[Array, "ahead n"]:
    """Each state picks its positives among the shared negatives. `offsets` are added to the latter's logits."""
    right = jnp.stack([jnp.sum(states * positive, axis=-1) for positive in jnp.unstack(positives)])
    return info_nce(right, states @ negatives.T + offsets)


def _offsets(negatives: Negatives, codes: Array, rows: Rows, targets: Targets, whole_row: bool) -> Array:
    """Keep a slot's next event out of its negatives, or with `whole_row` every event of its row."""
    if whole_row:
        row = jnp.concatenate([rows.layout.row, jnp.arange(len(rows.lengths))])
        return negatives.offsets(len(rows.lengths), row, codes)[targets.row]
    return negatives.offsets(len(targets.row), jnp.arange(len(targets.row)), codes[targets.events[0]])


def prediction_losses(
    net: Embeddings,
    corpus: Corpus,
    rows: Rows,
    vectors: Float[Array, "towers slots+rows d"],
    states: Float[Array, "towers slots d"],
    unowned: Int[Array, "towers events"] | None,
    mask_seen: bool,
    chance: Chance,
    shard: Shard,
) -> dict[str, Array]:
    """L_i and L_o. Eq. 15 trains R^i against items; the softmax trains R^S, which is what ranks them."""
    config, targets, items = net.config, find_targets(net.config, rows), corpus.items[rows.events]
    states, terms = states[:, targets.slots], {}
    towers = (
        ("item", 1.0, lambda codes: net.items(codes, corpus.labels), corpus.item_sampler, config.negatives),
        (
            "category",
            config.category_weight,
            lambda codes: net.categories[codes],
            corpus.category_sampler,
            CATEGORY_NEGATIVES,
        ),
    )
    for tower, (name, weight, embed, sampler, count) in enumerate(towers[: len(states)]):
        if unowned is not None:
            negative = unowned[tower, rows.events[targets.events]]
            positive = jnp.sum(states[tower] * vectors[tower, targets.events], axis=-1)
            wrong = jnp.where(negative >= 0, jnp.sum(states[tower] * embed(negative), axis=-1), -jnp.inf)
            losses = binary_cross_entropy(positive, wrong)
        else:
            negatives = draw_negatives(sampler, chance.phase, count)
            codes = corpus.labels.category[items] if tower else items
            offsets = _offsets(negatives, codes, rows, targets, whole_row=mask_seen and not tower)
            query = unit(states[tower] if tower else combine(states)) / config.temperature
            losses = softmax_loss(query, unit(vectors[tower])[targets.events], unit(embed(negatives.items)), offsets)
        terms[name] = weight * shard.share_of_mean(losses, targets.weights)
    return terms


def eicd_loss(
    embeddings: Embeddings,
    params: Any,
    memory: dict[str, Array],
    corpus: Corpus,
    rows: Rows,
    mask_seen: bool,
    chance: Chance,
    shard: Shard = ALONE,
) -> dict[str, Array]:
    """The terms of Eq. 28. The sequence and its augmented views go through the encoder in one pass."""
    net, config, layout = embeddings.bind(params["embeddings"]), embeddings.config, rows.layout
    vectors = net(corpus.items[rows.events], corpus.labels)
    noise = Noise.of(named(chance.key, "augmentation"), rows.window)
    changed = 0 if not config.contrastive else 1 if config.clean_view else 2
    shares = (config.crop, config.mask, config.reorder)
    views = [augment(layout, rows.lengths, noise.named(f"view {view}"), shares) for view in range(changed)]
    x = [vectors[:, : len(layout.row)]] + [jnp.where(v.masked[:, None], net.mask, vectors[:, v.source]) for v in views]
    lengths = jnp.stack([rows.lengths, *(view.lengths for view in views)])
    dropout = Noise.of(named(chance.key, "dropout"), rows.window[layout.row]).fold(layout.place)
    dropout = dropout.fold(jnp.arange(len(x))[:, None])
    states = jnp.asarray(Encoder(config, layout).apply(params["encoder"], jnp.stack(x, axis=1), lengths, dropout))
    unowned = memory.get("unowned")
    terms = prediction_losses(net, corpus, rows, vectors, states[:, 0], unowned, mask_seen, chance, shard)
    if config.contrastive:
        pooled = intent_space(config, jax.vmap(layout.mean)(combine(states), lengths))
        scale, real, centroids = config.contrast_temperature**-0.5, rows.window >= 0, memory["centroids"]
        intent, pair = nearest(centroids, pooled[0]), scale * pooled[-2:]
        centroids = scale * intent_space(config, centroids)
        owner = jnp.where(real, corpus.users[corpus.start[rows.window]], -1)
        terms["intent"] = config.intent_weight * intent_contrastive_loss(pair, centroids, intent, real, shard)
        terms["sequence"] = config.sequence_weight * sequence_contrastive_loss(pair, owner, shard)
    return terms
