"""Lets a package offer names whose module is slow to import, so that reading its configs stays quick."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any


def lazy_names(module: str, names: Sequence[str]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that takes `names` from `module`."""

    def get(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.rpartition('.')[0]!r} has no attribute {name!r}")
        return getattr(import_module(module), name)

    return get
