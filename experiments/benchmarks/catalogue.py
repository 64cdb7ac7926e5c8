"""One epoch, scoring, saving and lists, on a very large catalogue and on a tenth of it."""

import json
import tempfile
from pathlib import Path
from typing import Any

from experiments import tasks
from experiments.benchmarks.measuring import in_own_process
from experiments.benchmarks.shops import write_orders

QUERIES = 1000


def _whole_run(task: str, path: Path, out: Path) -> None:
    model = tasks.package(task).fit(path, out=out, epochs=1, max_queries=QUERIES, quiet=True)
    model.recommend(users=model.fitted.log.events.user_ids[:QUERIES], k=20)


def run(size: int = 1_000_000) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        for items in (size // 10 + 1, size):
            path = Path(folder, f"{items}.csv")
            # A tenth more than asked for, since an item that is only in held-out events is not trained.
            in_own_process(write_orders, path, 3 * items, items + items // 10)
            for task in tasks.TABLES:
                out = Path(folder, f"{task}-{items}")
                took, peak = in_own_process(_whole_run, task, path, out)
                trained = json.loads((out / "metrics.json").read_bytes())["protocol"]["training"]
                tenth = next((row["seconds"] for row in rows if row["task"] == task), took)
                rows.append({"task": task} | trained | {"seconds": took, "peak GB": peak, "time / tenth": took / tenth})
    return rows
