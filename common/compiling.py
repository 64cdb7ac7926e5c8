"""What XLA is told about fusing operations on a CPU. Other devices get its defaults."""

from typing import Any, TypeVar

import jax

T = TypeVar("T")


def apart(tree: T) -> T:
    """The same arrays, computed once and kept in memory.

    Left alone, XLA repeats their arithmetic in each consumer, and inside a transpose does it one number at a time.
    """
    return jax.lax.optimization_barrier(tree) if jax.default_backend() == "cpu" else tree


def compiler_options() -> dict[str, Any]:
    """Without this, XLA removes the barriers of `apart` before it fuses."""
    return {"xla_disable_hlo_passes": "cse_barrier_expander"} if jax.default_backend() == "cpu" else {}
