"""One experiment, from a data set to a ranker and its figures."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from common.checkpoints import Checkpoints
from common.devices import Devices
from common.display import Display
from common.errors import InputError
from common.events import Dataset
from common.keys import generator, named
from common.metrics import depth_for, measure
from common.model import Tables, Trainer
from common.noise import noisy_training
from common.outcomes import OUTCOMES, Outcomes, means, outcomes_of, write_outcomes
from common.queries import Holdout, TrainingData
from common.ranking import Ranker
from common.reading.times import parse_time
from common.settings import Settings, resolve
from common.splits import Log, Split, training_part
from common.task import Task
from common.training import History, Loop, best_epoch

Figures = dict[str, dict[str, float]]
"""The metrics on the validation part and, if there is one, on the test part."""


def make_split(task: Task, dataset: Dataset, settings: Settings) -> Split:
    """The seeded split, with each held-out part cut to `max_queries`."""
    config, key = settings.split, named(jax.random.key(settings.train.seed), "split")
    moment = None if config.split_time is None else parse_time(config.split_time, settings.read)
    split = task.split(dataset, config, moment, generator(key))

    def cut(part: Holdout, name: str) -> Holdout:
        if len(part) == 0:
            raise InputError(
                f"There is too little data for a {name} part. It needs users with at least 4 events, or baskets with "
                "at least 3 items; add data, loosen the filters, choose another split, or keep no test part."
            )
        return part[part.sample(generator(named(key, name)), config.max_queries)]

    if config.training_noise:
        split = replace(split, data=noisy_training(split.data, config.training_noise, generator(named(key, "noise"))))
    validation = cut(split.validation, "validation")
    return replace(split, validation=validation, test=None if split.test is None else cut(split.test, "test"))


def score(task: Task, ranker: Ranker, split: Split, devices: Devices) -> dict[str, Outcomes]:
    found = {"validation": outcomes_of(task, ranker, split.validation, devices, validation=True)}
    return found if split.test is None else found | {"test": outcomes_of(task, ranker, split.test, devices)}


def figures(task: Task, ranker: Ranker, split: Split, devices: Devices) -> Figures:
    return {name: means(outcomes) for name, outcomes in score(task, ranker, split, devices).items()}


@dataclass(frozen=True)
class Experiment:
    task: Task
    settings: Settings
    split: Split
    devices: Devices
    display: Display
    item_vectors: np.ndarray | None = None
    """A row for each item of the data set."""
    folder: Path | None = None

    def _checkpoints(self, prefix: str) -> Checkpoints | None:
        if self.folder is None:
            return None
        history = self.folder / f"{prefix}history.jsonl"
        return Checkpoints(self.folder / f"{prefix}checkpoints", history, writer=self.devices.host == 0)

    def _ranker(self, settings: Settings, tables: Tables, data: TrainingData) -> Ranker:
        return Ranker(self.task.model(settings), tables, data.popularity, data.mask_seen)

    def _prepare(self, data: TrainingData, log: Log) -> Trainer | Tables:
        if self.item_vectors is not None:
            data = replace(data, item_vectors=self.item_vectors[log.item_codes >= 0])
        return self.task.model(self.settings).prepare(data, self.settings.train.batch_size)

    def train(self) -> tuple[Ranker, History]:
        """The model at its best epoch, with count evidence if the settings ask for it."""
        settings, data, validation = self.settings, self.split.data, self.split.validation
        cutoff = settings.train.stop_cutoff or max(self.task.cutoffs)

        def validate(tables: Tables) -> float:
            ranker, depth = self._ranker(settings, tables, data), depth_for(validation.targets, cutoff)
            lists = ranker.rank(validation.queries, depth, self.devices)
            return measure(lists, validation.targets, ["NDCG"], [cutoff])[f"NDCG@{cutoff}"]

        tables, history = self._prepare(data, self.split.log), list[dict[str, Any]]()
        if isinstance(tables, Trainer):
            loop = Loop(tables, settings.train, self.devices, self.display, self._checkpoints(""))
            tables, history = loop.run(validate)
            del loop
        ranker = self._ranker(settings, tables, data)
        if settings.evidence.evidence:
            self.display.say("Weighing count evidence on the validation part.")
            evidence = self.task.evidence.count(settings.evidence, data)
            key = named(jax.random.key(settings.train.seed), "evidence")
            ranker = ranker.with_evidence(evidence, validation, key, self.devices)
        return ranker, history

    def report(self, ranker: Ranker) -> dict[str, Any]:
        """The ranker's figures, those of its model alone, and the floors'."""
        task, data = self.task, self.split.data
        parts = score(task, ranker, self.split, self.devices)
        if self.folder is not None and self.devices.host == 0:
            write_outcomes(self.folder / OUTCOMES, parts.get("test", parts["validation"]))
        results: dict[str, Any] = {name: means(outcomes) for name, outcomes in parts.items()}
        if ranker.evidence is not None:
            results["without_evidence"] = figures(task, ranker.without_evidence(), self.split, self.devices)
        results["floors"] = {}
        for name in task.floors:
            floor = resolve(task.models, name)
            tables = task.model(floor).prepare(data, None)
            assert not isinstance(tables, Trainer)
            results["floors"][name] = figures(task, self._ranker(floor, tables, data), self.split, self.devices)
        return results

    def refit(self, dataset: Dataset, ranker: Ranker, history: History) -> tuple[Ranker, TrainingData, Log]:
        """Train and count again on every event. The number of epochs and the blend are kept from the first fit."""
        settings = self.settings
        data, log = training_part(dataset, np.ones(len(dataset.events.user), bool), ranker.mask_seen)
        tables = self._prepare(data, log)
        if isinstance(tables, Trainer):
            config = replace(settings.train, epochs=best_epoch(history) - tables.pretraining)
            self.display.say(f"Refitting on every event for {config.epochs} epochs.")
            tables = Loop(tables, config, self.devices, self.display, self._checkpoints("refit-")).run(None).tables
        evidence = ranker.evidence and ranker.evidence.recount(data)
        return replace(ranker, tables=tables, popularity=data.popularity, evidence=evidence), data, log
