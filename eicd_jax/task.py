"""The next-item task: its splits, its metrics and its queries."""

import numpy as np

from common.config import SplitConfig
from common.errors import InputError
from common.events import Dataset, Events
from common.queries import Holdout, Queries
from common.spans import Spans
from common.splits import Log, Split, after, through, training_part
from common.task import Labels, Task
from eicd_jax.evidence import TransitionEvidence
from eicd_jax.models import MODELS

TEST_SHARE = 0.2
KEPT = 2
"""A user's first two events are never held out, unless by time: they make one training pair."""


def _holdout(log: Log, rows: np.ndarray, first: np.ndarray) -> Holdout:
    """A query for each held-out row, which sees all of the user's earlier events."""
    rows = np.flatnonzero(rows)
    visible = Spans(log.items, first[rows], rows).where(log.items >= 0)
    return Holdout(Queries(log.user_codes[log.events.user[rows]], visible), Spans(log.items, rows, rows + 1))


class NextItem(Task):
    name = "next-item"
    models = MODELS
    floors = ("popularity",)
    metrics = ("HR", "NDCG", "MRR")
    cutoffs = (5, 10, 20)
    splits = ("leave-one-out", "ratio", "time")
    evidence = TransitionEvidence

    def split(self, dataset: Dataset, config: SplitConfig, moment: float | None, rng: np.random.Generator) -> Split:
        """The test part is the end of each history, and the validation part the last event before it."""
        events = dataset.events
        own = Spans.grouped(events.item, events.user, np.arange(len(events.user_ids)))[events.user]
        place, length = np.arange(len(events.user)) - own.start, own.lengths
        if not config.test:
            test = np.zeros(len(place), bool)
        elif config.split == "time":
            test = after(events, moment)
        else:
            count = np.maximum(np.round(TEST_SHARE * length), 1) if config.split == "ratio" else 1
            test = place >= np.maximum(length - count, KEPT)
        validation = (place >= KEPT) & (place == np.bincount(events.user, ~test)[events.user] - 1)
        data, log = training_part(dataset, ~test & ~validation, config.mask_seen)
        if data.n_items < 2:
            raise InputError("There is too little data: the training part holds only one item. Add more events.")
        held_out = _holdout(log, test & (place > 0), own.start) if config.test else None
        return Split(data, log, _holdout(log, validation, own.start), held_out)

    def stored_queries(self, log: Log, users: np.ndarray) -> tuple[Queries, Labels]:
        owner, index = log.known[users].flat()
        visible = Spans.grouped(log.items[log.known.values[index]], owner, np.arange(len(users)))
        return Queries(through(log.user_codes, users), visible), {}

    def requested_queries(self, log: Log, requests: Events) -> tuple[Queries, Labels]:
        """A history in a request stands for itself: nothing that is stored under its user's id is added."""
        items = through(log.find_items(requests.item_ids), requests.item)
        visible = Spans.grouped(items, requests.user, np.arange(len(requests.user_ids))).where(items >= 0)
        return Queries(through(log.user_codes, log.find_users(requests.user_ids)), visible), {"user": requests.user_ids}
