"""BasConv (Liu et al., SDM 2020): users, baskets and items each meet the two other kinds through products."""

from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn

from bncl_jax.baselines.lightgcn import LARGE_STEPS
from bncl_jax.baselines.tripartite import Layer, LayeredConfig, LayeredModel, LayeredNetwork, Nodes, linear
from bncl_jax.config import TUNED
from common.config import Presets


@dataclass(frozen=True)
class BasConvConfig(LayeredConfig):
    """BasConv."""

    presets: ClassVar[Presets] = {
        "tuned": TUNED | {"learning_rate": 2e-2},
        "paper": LARGE_STEPS | {"batch_size": 4096, "l2": 5e-5, "dropout": 0.2},
    }


class BasConvLayer(Layer):
    """e′ = LeakyReLU(e W_self + Σ (e ⊙ m) W), with one W for each pair of kinds, in both directions."""

    def setup(self) -> None:
        self.own = linear(self.config.dimensions)
        self.pairs = {pair: linear(self.config.dimensions) for pair in ("user", "item", "direct")}

    def _update(self, own: Nodes, **means: Nodes) -> Nodes:
        return nn.leaky_relu(self.own(own) + sum(self.pairs[pair](own * mean) for pair, mean in means.items()), 0.2)

    def start(self, items: Nodes) -> Nodes:
        return items

    def basket(self, baskets: Nodes, users: Nodes, items: Nodes) -> tuple[Nodes, Nodes, Nodes]:
        return self._update(baskets, user=users, item=items), baskets, baskets

    def node(self, kind: str, own: Nodes, baskets: Nodes, others: Nodes) -> Nodes:
        return self._update(own, **{kind: baskets, "direct": others})


class BasConvNetwork(LayeredNetwork):
    layer = BasConvLayer


class BasConv(LayeredModel):
    network = BasConvNetwork
