"""Next-item recommendation with EICD-Rec."""

from typing import TYPE_CHECKING

from common.lazy import lazy_names

if TYPE_CHECKING:
    from eicd_jax.api import fit, load

__all__ = ["fit", "load"]
__getattr__ = lazy_names("eicd_jax.api", __all__)
