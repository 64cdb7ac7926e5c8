"""FMLP-Rec (Zhou et al., WWW 2022): a learned circular filter in place of attention, trained on every prefix."""

from dataclasses import dataclass
from typing import ClassVar

from common.config import Presets
from eicd_jax.baselines.sasrec import BACKBONE
from eicd_jax.config import TUNED, TowerConfig


@dataclass(frozen=True)
class FMLPRecConfig(TowerConfig):
    """FMLP-Rec."""

    presets: ClassVar[Presets] = {
        "tuned": TUNED | {"mixer": "circular", "layers": 2},
        "paper": BACKBONE | {"mixer": "circular", "epochs": 200, "eval_every": 2, "patience": 5},
    }
