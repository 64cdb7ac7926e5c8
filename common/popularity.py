"""The floor for both tasks: the items with the most training events, for everyone."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from common.model import Model, Tables
from common.queries import Queries, TrainingData


class Popularity(Model):
    def prepare(self, data: TrainingData, batch_size: int | None) -> Tables:
        return {"log_counts": np.log(data.popularity)}

    def scores(self, tables: Tables, queries: Queries) -> Float[Array, "queries items"]:
        return jnp.broadcast_to(tables["log_counts"], (len(queries), len(tables["log_counts"])))
