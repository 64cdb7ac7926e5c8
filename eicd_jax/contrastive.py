"""The two contrastive losses. Vectors come in already scaled, so that similarity is their inner product."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from common.losses import EXCLUDED, info_nce
from common.shards import ALONE, Shard


def intent_contrastive_loss(
    views: Float[Array, "2 rows d"],
    centroids: Float[Array, "intents d"],
    intent: Int[Array, " rows"],
    real: Bool[Array, " rows"],
    shard: Shard = ALONE,
) -> Array:
    """Eq. 22–24: each view picks its user's intent among those of the batch's other users.

    Users of the same intent are false negatives, and are left out. Unlike Eq. 23, the positive stays in the
    denominator, which bounds the loss.
    """
    users = shard.sum(jax.ops.segment_sum(real.astype(jnp.float32), intent, len(centroids)))
    logits = views @ centroids.T
    counted = (users > 0) & (jnp.arange(len(centroids)) != intent[:, None])
    negatives = jnp.where(counted, logits + jnp.log(jnp.maximum(users, 1)), EXCLUDED)
    return shard.share_of_mean(info_nce(jnp.sum(views * centroids[intent], axis=-1), negatives).sum(axis=0), real)


def sequence_contrastive_loss(
    views: Float[Array, "2 rows d"], owner: Int[Array, " rows"], shard: Shard = ALONE
) -> Array:
    """Eq. 25–26: each view picks the other view of its row among both views of other users. Owner -1 is padding."""
    others = shard.gather(views.swapaxes(0, 1)).reshape(-1, views.shape[-1])
    other_owner = jnp.repeat(shard.gather(owner), 2)
    negatives = jnp.where((other_owner >= 0) & (other_owner != owner[:, None]), views @ others.T, EXCLUDED)
    return shard.share_of_mean(info_nce(jnp.sum(views[0] * views[1], axis=-1), negatives).sum(axis=0), owner >= 0)
