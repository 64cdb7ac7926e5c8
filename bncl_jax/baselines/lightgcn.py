"""LightGCN (He et al., SIGIR 2020), which is BNCL's backbone with nothing added."""

from dataclasses import dataclass
from typing import Any, ClassVar

from bncl_jax.config import PLAIN, TUNED, BNCLConfig
from common.config import Presets

ALONE: dict[str, Any] = {"hypergraph": False, "cross_weight": 0.0, "within_weight": 0.0}
LARGE_STEPS: dict[str, Any] = PLAIN | {"batch_size": 2048, "learning_rate": 1e-2, "epochs": 400, "eval_every": 8}
"""Each step propagates the whole graph, so it has ten times the authors' triples, and ten times their step size."""
AUTHORS: dict[str, Any] = LARGE_STEPS | ALONE | {"layers": 3, "user_vectors": True, "target_share": 1.0, "l2": 5e-5}


@dataclass(frozen=True)
class LightGCNConfig(BNCLConfig):
    """LightGCN."""

    presets: ClassVar[Presets] = {"tuned": TUNED | ALONE, "paper": AUTHORS}
