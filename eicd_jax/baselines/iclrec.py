"""ICLRec (Chen et al., WWW 2022): CL4SRec, and a contrast between each view and its user's K-means intent."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Int

from common.config import Presets
from common.devices import Devices
from common.kmeans import nearest
from common.losses import unit
from common.model import Tables
from common.queries import Queries
from common.topk import in_chunks
from eicd_jax.baselines.base import Network, NetworkModel, NetworkTrainer, read
from eicd_jax.baselines.cl4srec import CONTRASTED, CL4SRecConfig, CL4SRecNetwork, Encoded
from eicd_jax.baselines.sasrec import ATTENTION
from eicd_jax.config import TUNED, IntentConfig
from eicd_jax.contrastive import intent_contrastive_loss
from eicd_jax.intents import find_intents, intent_space
from eicd_jax.rows import Step
from eicd_jax.windows import padded_histories


@dataclass(frozen=True)
class ICLRecConfig(IntentConfig, CL4SRecConfig):
    """ICLRec."""

    presets: ClassVar[Presets] = {
        "tuned": TUNED | ATTENTION | {"pooling": "mean"},
        "paper": CONTRASTED | {"intent_weight": 0.1},
    }


class ICLRecNetwork(CL4SRecNetwork):
    def contrast(self, step: Step, encoded: Encoded) -> dict[str, Array]:
        config, centroids = self.config, step.memory["centroids"]
        pooled = intent_space(config, encoded.means())
        intent, views = nearest(centroids, pooled[0]), pooled[-2:] / config.contrast_temperature
        both = intent_contrastive_loss(views, unit(centroids), intent, step.rows.real, step.shard)
        return super().contrast(step, encoded) | {"intent": config.intent_weight * both / 2}


@partial(jax.jit, static_argnums=0)
def _points(network: Network, tables: Tables, items: Int[Array, "rows width"]) -> Array:
    net, layout, x, lengths = read(network, tables, items)
    return intent_space(network.config, layout.mean(net.encode(layout, x, lengths, None)[0], lengths[0]))


class ICLRecTrainer(NetworkTrainer):
    def first_memory(self) -> dict[str, Any]:
        return {"centroids": np.zeros((self.config.intents, self.config.dimensions), np.float32)}

    def refresh(self, params: Any, memory: Any, key: Array, devices: Devices) -> Any:
        def points_of(users: Queries, devices: Devices) -> np.ndarray:
            def chunk(tables: Tables, rows: np.ndarray) -> np.ndarray:
                items = padded_histories(users.visible[rows], self.config.max_length)
                return np.asarray(_points(self.kind(self.config, self.sizes), tables, items))

            return in_chunks(chunk, self.export(params, memory), users, 1, devices)

        centroids = find_intents(points_of, self.histories, memory["centroids"], key, devices)
        return super().refresh(params, memory, key, devices) | {"centroids": centroids}


class ICLRec(NetworkModel):
    network, trainer = ICLRecNetwork, ICLRecTrainer
