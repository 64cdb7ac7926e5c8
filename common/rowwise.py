"""Adam for a large table, at a cost that depends only on the rows that a step touches.

After a gradient, Adam keeps moving a row for some ten steps, by the rest of its momentum. Here the row makes that whole
move at once, and catches up on the decay of its weights and of its squares when it is next touched.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int

from common.compiling import apart
from common.config import TrainConfig

DECAY, EPSILON = 0.999, 1e-8
"""Adam's β₂ and ε."""
Rows = Float[Array, "rows d"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SomeRows:
    """Stands in for a table, in a step that reads only these rows."""

    numbers: Int[Array, " rows"]
    """Ascending."""
    vectors: Rows

    def __getitem__(self, numbers: Int[Array, "..."]) -> Float[Array, "... d"]:
        return self.vectors[jnp.searchsorted(self.numbers, numbers)]


class RowMoments(NamedTuple):
    squares: Float[Array, "table d"]
    updated: Int[Array, " table"]
    """The number of the last step that touched each row, from 1."""

    @staticmethod
    def of(table: Float[Array, "table d"]) -> "RowMoments":
        return RowMoments(jnp.zeros_like(table), jnp.zeros(len(table), jnp.int32))


def take_out(tree: Any, path: tuple[str, ...]) -> tuple[Any, Array]:
    """The tree without one leaf, and that leaf."""
    flat = flatten_dict(tree)
    leaf = flat.pop(path)
    return unflatten_dict(flat), leaf


def put_in(tree: Any, path: tuple[str, ...], leaf: Any) -> Any:
    return unflatten_dict(flatten_dict(tree) | {path: leaf})


def update_rows(
    config: TrainConfig, moments: RowMoments, step: Array, rows: SomeRows, gradient: Rows
) -> tuple[Rows, RowMoments]:
    """The rows' new vectors in a step that is numbered from 1. Rows past the table's end are padding."""
    waited = apart((step - moments.updated[rows.numbers]).astype(jnp.float32))[:, None]
    squares = apart(DECAY**waited * moments.squares[rows.numbers] + (1 - DECAY) * gradient**2)
    direction = gradient / (jnp.sqrt(squares / (1 - DECAY**step)) + EPSILON)
    vectors = (1 - config.learning_rate * config.weight_decay) ** waited * rows.vectors
    moments = RowMoments(moments.squares.at[rows.numbers].set(squares), moments.updated.at[rows.numbers].set(step))
    return vectors - config.learning_rate * direction, moments
