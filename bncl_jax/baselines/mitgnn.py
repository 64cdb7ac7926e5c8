"""MITGNN (Liu et al., IEEE BigData 2020): a basket has several intents, each a translation of its vector."""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from bncl_jax.baselines.lightgcn import LARGE_STEPS
from bncl_jax.baselines.tripartite import Layer, LayeredConfig, LayeredModel, LayeredNetwork, Nodes, linear
from bncl_jax.config import TUNED
from common.config import Count, Presets


@dataclass(frozen=True)
class MITGNNConfig(LayeredConfig):
    """MITGNN."""

    intents: Count = 5
    """T, the intents of each basket."""

    presets: ClassVar[Presets] = {
        "tuned": TUNED | {"learning_rate": 2e-2},
        "paper": LARGE_STEPS | {"batch_size": 4096, "layers": 3, "l2": 5e-4, "dropout": 0.1},
    }


class MITGNNLayer(Layer):
    def setup(self) -> None:
        d = self.config.dimensions
        self.head, self.translations = linear(d), [linear(d) for _ in range(self.config.intents)]
        self.by_intent, self.by_guide = linear(3), [linear(1) for _ in range(3)]
        self.updates = {kind: linear(d) for kind in ("user", "item")}

    def start(self, items: Nodes) -> Nodes:
        return jnp.zeros_like(items)

    def intents(self, baskets: Nodes, users: Nodes, items: Nodes) -> list[Nodes]:
        """h_t = LeakyReLU(W e_b + W1_t e_u + W2_t ē_i)."""
        head, both = self.head(baskets), jnp.concatenate([users, items], axis=1)
        return [nn.leaky_relu(head + translation(both), 0.2) for translation in self.translations]

    def attention(self, intents: list[Nodes], guides: tuple[Nodes, ...]) -> Float[Array, "nodes guides intents"]:
        guided = jnp.concatenate([score(guide) for score, guide in zip(self.by_guide, guides, strict=True)], axis=1)
        return nn.softmax(nn.leaky_relu(jnp.stack([guided + self.by_intent(h) for h in intents], axis=-1), 0.2))

    def basket(self, baskets: Nodes, users: Nodes, items: Nodes) -> tuple[Nodes, Nodes, Nodes]:
        intents = self.intents(baskets, users, items)
        weights = self.attention(intents, (baskets, users, items))
        own, user, item = (sum(weights[:, guide, t, None] * h for t, h in enumerate(intents)) for guide in range(3))
        return jnp.asarray(own), jnp.asarray(user), jnp.asarray(item)

    def node(self, kind: str, own: Nodes, baskets: Nodes, others: Nodes) -> Nodes:
        return nn.leaky_relu(self.updates[kind](jnp.concatenate([own, baskets, others], axis=1)), 0.2)


class MITGNNNetwork(LayeredNetwork):
    layer = MITGNNLayer


class MITGNN(LayeredModel):
    network = MITGNNNetwork
