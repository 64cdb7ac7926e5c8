"""The settings of BNCL, and those that its baselines share. The defaults are the tuned preset's."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from common.config import Count, ModelConfig, Natural, Positive, Presets, Rate, Share, Weight

TUNED: dict[str, Any] = {
    "learning_rate": 5e-2,
    "weight_decay": 0.6,
    "averaging": 0.9,
    "eval_every": 4,
    "patience": 2,
    "epochs": 48,
}
"""The optimiser of the tuned presets that take a few large steps an epoch."""
PLAIN: dict[str, Any] = {"attributes": False, "repeats": False, "loss": "bpr", "dropout": 0.0}
"""Switches our additions off."""


@dataclass(frozen=True)
class BasketConfig(ModelConfig):
    """Any network that learns to find a basket's targets."""

    dimensions: Count = 64
    """The width d of every vector."""
    attributes: bool = True
    """Add the vectors of an item's attributes to its own."""
    repeats: bool = True
    """Add a learned bias, and a learned bonus for items in the user's other baskets."""
    loss: Literal["softmax", "bpr"] = "softmax"
    """A softmax on items that are hidden from both graphs, or the paper's BPR on items that are not."""
    target_share: Share = 0.25
    """The share of a basket's items that are targets in each epoch."""
    negatives: Count = 1024
    """Shared negatives in each step of the softmax."""
    dropout: Rate = 0.3
    """The share of activations that is dropped in training."""
    l2: Weight = 0.0
    """λ, on the squares of the batch's layer-0 vectors."""

    @property
    def hides(self) -> bool:
        """Whether a step's targets are taken out of the graphs."""
        return self.loss == "softmax"


@dataclass(frozen=True)
class BNCLConfig(BasketConfig):
    """BNCL."""

    layers: Natural = 2
    """Rounds K of message passing on each graph."""
    backbone: Literal["lightgcn", "bprmf", "fism"] = "lightgcn"
    """What turns the user-item graph into vectors."""
    hypergraph: bool = True
    """Use the basket hypergraph as well."""
    basket_share: Share | None = 0.5
    """r, the basket's share of the score beside the user's. None adds the two whole, as BNCL_add does."""
    user_vectors: bool = False
    """Give each user a free vector in layer 0. Without one, LightGCN knows users by their purchases alone."""
    cross_weight: Weight = 0.02
    """α₁, the weight of the cross-behaviour loss."""
    within_weight: Weight = 0.01
    """α₂, the weight of the four within-behaviour terms."""
    contrast_temperature: Positive = 0.2
    """τ, in both contrastive losses."""
    drop_rate: Share = 0.5
    """p, the chance that the least important edge is dropped."""
    drops: Literal["consistent", "random"] = "consistent"
    """Drop edges by their importance in both graphs, or as many at random."""

    presets: ClassVar[Presets] = {
        "tuned": TUNED | {"evidence": True, "candidates": 256, "nominees": 192, "neighbours": 256},
        "paper": PLAIN
        | {
            "dimensions": 128,
            "basket_share": 0.1,
            "user_vectors": True,
            "l2": 1e-3,
            "cross_weight": 0.1,
            "within_weight": 0.05,
            "contrast_temperature": 0.1,
            "learning_rate": 5e-2,
            # Validation NDCG dips while the contrastive terms spread the vectors out, and recovers only slowly.
            "epochs": 2000,
            "eval_every": 20,
            "patience": 10,
        },
    }

    @property
    def mix(self) -> tuple[float, float]:
        """The weights of the user's and the basket's vector in the score."""
        if not self.hypergraph:
            return 1.0, 0.0
        return (1.0, 1.0) if self.basket_share is None else (1 - self.basket_share, self.basket_share)
