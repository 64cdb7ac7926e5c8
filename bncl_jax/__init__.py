"""Within-basket recommendation with BNCL."""

from typing import TYPE_CHECKING

from common.lazy import lazy_names

if TYPE_CHECKING:
    from bncl_jax.api import fit, load

__all__ = ["fit", "load"]
__getattr__ = lazy_names("bncl_jax.api", __all__)
