"""EICD-Rec's settings. The defaults are the tuned preset's."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from common.config import Count, ModelConfig, Positive, Rate, Share, Weight


@dataclass(frozen=True)
class EICDConfig(ModelConfig):
    """EICD-Rec."""

    dimensions: Count = 128
    """The width d of every vector."""
    layers: Count = 1
    """Blocks in each tower."""
    max_length: Count = 50
    """The most events n that the encoder sees at once."""
    dropout: Rate = 0.5
    """The share of activations dropped in training."""
    mixer: Literal["causal", "circular", "none"] = "causal"
    """The filter's form. A circular one looks ahead, so it is trained on each prefix at its last position only."""
    category_tower: bool = True
    """Model the sequence of categories too: the paper's explicit intent."""
    attributes: bool = True
    """Add the vectors of an item's attributes to its own."""
    loss: Literal["softmax", "bce"] = "softmax"
    """A softmax over cosines with shared negatives, or Eq. 15: inner products and one negative."""
    negatives: Count = 1024
    """Shared negatives in each step of the softmax."""
    temperature: Positive = 0.07
    """Divides the softmax's cosines."""
    lookahead: Share = 0.4
    """The softmax's weight on the event after the next, and its square on the one after that."""
    category_weight: Weight = 0.3
    """The weight of the category loss."""
    intents: Count = 256
    """The number Z of K-means clusters."""
    intent_weight: Weight = 0.02
    """λ₁, the weight of the intent loss."""
    sequence_weight: Weight = 0.02
    """λ₂, the weight of the sequence loss."""
    contrast: Literal["cosine", "inner"] = "cosine"
    """The similarity in both contrastive losses."""
    contrast_temperature: Positive = 0.2
    """Divides that similarity."""
    clean_view: bool = True
    """Let the unaugmented sequence serve as one of the two views, which saves a third of the work."""
    crop: Share = 0.6
    """The share of a sequence that a crop keeps."""
    mask: Share = 0.3
    """The share that is masked."""
    reorder: Share = 0.6
    """The share that is shuffled."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tuned": {"learning_rate": 3e-3, "weight_decay": 0.1, "averaging": 0.995, "evidence": True},
        "paper": {
            "mixer": "circular",
            "layers": 2,
            "attributes": False,
            "loss": "bce",
            "category_weight": 1.0,
            "intent_weight": 0.1,
            "sequence_weight": 0.1,
            "contrast": "inner",
            "contrast_temperature": 1.0,
            "clean_view": False,
            "batch_size": 256,
            "epochs": 300,
            "patience": 40,
            "stop_cutoff": 10,
        },
    }

    @property
    def contrastive(self) -> bool:
        return self.intent_weight > 0 or self.sequence_weight > 0
