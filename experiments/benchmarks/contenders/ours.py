"""This library, on the loop and the ranker that `fit` uses."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bncl_jax.queries import BasketQueries
from common.devices import Devices
from common.display import Display
from common.experiment import make_split
from common.fitting import settle
from common.model import Trainer
from common.queries import Queries
from common.ranking import Ranker
from common.reading.load import load_dataset
from common.spans import Spans
from common.splits import Split
from common.step import init_state
from common.training import Loop
from experiments import tasks


def shared_split(data: str) -> Split:
    """Leave-one-out, with every user's earlier items left out of their list, as the peers do."""
    task = tasks.task_of("next-item")
    settings = settle(task, {"model": "popularity", "mask_seen": True, "max_queries": 2**31 - 1}, has_folder=False)[0]
    return make_split(task, load_dataset(data, None, task.name, settings.read), settings)


class Contender:
    def __init__(self, job: dict[str, Any]) -> None:
        task, data = tasks.task_of(job["task"]), shared_split(job["data"]).data
        events, users = data.events, np.arange(data.n_users)
        self.queries = Queries(users, Spans.grouped(events.item, events.user, users))
        if task.name == "basket":
            # Each purchase is a basket of its own, so that a batch has as many triples as the peer's.
            data = replace(data, events=replace(events, basket=np.arange(len(events.item), dtype=np.int32)))
            self.queries = _whole_history_as_basket(self.queries)
        settings = settle(task, {"model": job["model"]} | job["settings"], has_folder=False)[0]
        self.model, self.popularity, self.epochs = task.model(settings), data.popularity, 0
        trainer = self.model.prepare(data, settings.train.batch_size)
        assert isinstance(trainer, Trainer)
        self.loop = Loop(trainer, settings.train, Devices.single(), Display(quiet=True))
        self.state = init_state(trainer, settings.train, jax.random.key(0))

    def epoch(self) -> float:
        self.epochs += 1
        self.state = self.loop.epoch(self.state, self.epochs)[0]
        return 1.0

    def lists(self, k: int) -> np.ndarray:
        tables = self.loop.trainer.export(self.state.evaluated, self.state.memory)
        return Ranker(self.model, tables, self.popularity, mask_seen=True).rank(self.queries, k, Devices.single()).items


def _whole_history_as_basket(queries: Queries) -> Queries:
    nothing, zeros = replace(queries.visible, stop=queries.visible.start), np.zeros(len(queries), int)
    return BasketQueries(queries.user, queries.visible, nothing, nothing, zeros, zeros, zeros * np.nan)
