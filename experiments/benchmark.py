"""Measure speed and memory. Each benchmark has a reference that is measured in the same run."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

import tyro

from common.config import Config, Count
from common.errors import InputError
from experiments.cli import launch


@dataclass(frozen=True)
class Benchmark(Config):
    name: tyro.conf.Positional[Literal["reading", "serving", "catalogue"]]
    """reading: CSV to arrays. serving: lists from a loaded model. catalogue: a whole run on very many items."""
    size: Count | None = None
    """Rows for reading (10 million), items for catalogue (a million), requests for serving (300)."""
    run: Path | None = None
    """For serving: a saved run or model. By default both models are trained on the demo shop."""
    out: Path | None = None
    """Also write the figures to this JSON file."""


def main(arguments: Sequence[str]) -> None:
    benchmark = tyro.cli(Benchmark, args=arguments, description=__doc__)

    from common.display import Display
    from common.storage import write_json

    options = {name: value for name in ("size", "run") if (value := getattr(benchmark, name)) is not None}
    if "run" in options and benchmark.name != "serving":
        raise InputError("--run is for the serving benchmark; leave it out.")
    rows = import_module(f"experiments.benchmarks.{benchmark.name}").run(**options)
    cells = ([f"{x:.2f}" if isinstance(x, float) else x for x in row.values()] for row in rows)
    Display().table(benchmark.name, list(rows[0]), cells)
    if benchmark.out is not None:
        write_json(benchmark.out, rows)


if __name__ == "__main__":
    launch(main)
