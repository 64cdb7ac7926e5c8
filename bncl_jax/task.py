"""The within-basket task: its splits, its metrics and its queries."""

from dataclasses import replace

import numpy as np

from bncl_jax.evidence import BasketEvidence
from bncl_jax.models import MODELS
from bncl_jax.queries import BasketQueries
from common.arrays import distinct
from common.config import SplitConfig
from common.errors import InputError
from common.events import Dataset, Events
from common.queries import Holdout
from common.sampling import rank_at_random
from common.spans import Spans
from common.splits import Log, Split, after, through, training_part
from common.task import Labels, Task

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1
"""Of what the test part leaves of a basket."""


def _baskets(events: Events) -> tuple[np.ndarray, np.ndarray]:
    assert events.basket is not None
    assert events.basket_ids is not None
    return events.basket, events.basket_ids


def _part_of_each(rng: np.random.Generator, basket: np.ndarray, rows: np.ndarray, share: float) -> np.ndarray:
    """A random share of each basket's `rows`: at least one of them, and never all."""
    size = np.bincount(basket[rows])[basket[rows]]
    chosen = np.zeros(len(rows), bool)
    chosen[rows] = rank_at_random(rng, basket[rows]) < np.minimum(np.maximum(np.round(share * size), 1), size - 1)
    return chosen


def _last_baskets(events: Events, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` that lie in their user's last basket among them."""
    last = np.full(len(events.user_ids), -1)
    np.maximum.at(last, events.user[rows], _baskets(events)[0][rows])
    return rows & (events.basket == last[events.user])


def _times(events: Events, basket: np.ndarray) -> np.ndarray:
    """Each basket's time; NaN for basket -1, or if there are no times."""
    if events.time is None:
        return np.full(len(basket), np.nan)
    return np.where(basket >= 0, events.time[Spans.grouped(events.time, _baskets(events)[0], basket).start], np.nan)


def _queries(log: Log, rows: np.ndarray, user: np.ndarray, basket: np.ndarray, with_later: bool) -> BasketQueries:
    """Queries for the log's baskets, which see only the given rows, and none in later baskets unless `with_later`."""
    events, items, codes = log.events, log.items[rows], _baskets(log.events)[0]
    visible, purchases = Spans.grouped(items, codes[rows], basket), Spans.grouped(items, events.user[rows], user)
    purchases = purchases if with_later else replace(purchases, stop=visible.start)
    time = _times(events, basket)
    baskets = replace(purchases, values=codes[rows])
    return BasketQueries(log.user_codes[user], visible, purchases, baskets, basket, visible.start, time)


def _holdout(log: Log, targets: np.ndarray, known: np.ndarray, with_later: bool) -> Holdout:
    codes = _baskets(log.events)[0]
    basket, first = np.unique(codes[targets], return_index=True)
    queries = _queries(log, known & (log.items >= 0), log.events.user[targets][first], basket, with_later)
    return Holdout(queries, Spans.grouped(log.items[targets], codes[targets], basket))


def _stored(log: Log, users: np.ndarray) -> tuple[Spans, Spans, np.ndarray]:
    """Each user's stored purchases, their baskets' codes, and the code of the user's last basket, or -1."""
    codes = _baskets(log.events)[0]
    each, inverse = np.unique(users, return_inverse=True)
    owner, index = log.known[each].flat()
    rows = log.known.values[index]
    purchases = Spans.grouped(log.items[rows], owner, inverse)
    last = np.where(users >= 0, codes[Spans.grouped(codes, log.events.user, users).stop - 1], -1)
    return purchases, replace(purchases, values=codes[rows]), last


def _find_baskets(log: Log, users: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The code of each user's stored basket with the given id, or -1."""
    codes, stored_ids = _baskets(log.events)
    known = distinct(users[users >= 0])
    rows = Spans.grouped(codes, log.events.user, known)
    owner, code = Spans(stored_ids, codes[rows.start], codes[rows.stop - 1] + 1).flat()
    stored = dict(zip(zip(known[owner].tolist(), stored_ids[code], strict=True), code.tolist(), strict=True))
    return np.array([stored.get(key, -1) for key in zip(users.tolist(), ids, strict=True)], int)


class WithinBasket(Task):
    name = "basket"
    models = MODELS
    floors = ("personpop", "popularity")
    metrics = ("Recall", "Precision", "HR", "NDCG")
    cutoffs = (10, 20, 40, 60)
    splits = ("random", "last-basket", "time")
    evidence = BasketEvidence

    def split(self, dataset: Dataset, config: SplitConfig, moment: float | None, rng: np.random.Generator) -> Split:
        """The random split tests on a part of every basket. The others hold out whole baskets and reveal 80%."""
        events, (test_rng, validation_rng) = dataset.events, rng.spawn(2)
        basket, everything, random = _baskets(events)[0], np.ones(len(events.user), bool), config.split == "random"
        if config.mask_seen is False:
            raise InputError(
                "mask_seen is for the next item: a list for a basket always leaves out only what is in it."
            )
        if not config.test or random:
            tested = everything & config.test
        elif config.split == "time":
            tested = after(events, moment)
        else:
            tested = _last_baskets(events, everything) & (basket > basket[np.searchsorted(events.user, events.user)])
        test = _part_of_each(test_rng, basket, tested, TEST_SHARE)
        rest = ~test if random else ~tested
        if random:
            validation = _part_of_each(validation_rng, basket, rest, VALIDATION_SHARE)
        else:
            validation = _part_of_each(validation_rng, basket, _last_baskets(events, rest), TEST_SHARE)
        data, log = training_part(dataset, rest & ~validation, mask_seen=True)
        held_out = _holdout(log, test, ~test, random) if config.test else None
        return Split(data, log, _holdout(log, validation, rest & ~validation, random), held_out)

    def stored_queries(self, log: Log, users: np.ndarray) -> tuple[BasketQueries, Labels]:
        """Each user's latest basket."""
        purchases, baskets, last = _stored(log, users)
        visible = Spans.grouped(purchases.values, baskets.values, last)
        time = _times(log.events, last)
        queries = BasketQueries(through(log.user_codes, users), visible, purchases, baskets, last, visible.start, time)
        return queries, {"basket": np.where(last >= 0, _baskets(log.events)[1][last], "")}

    def requested_queries(self, log: Log, requests: Events) -> tuple[BasketQueries, Labels]:
        """A basket with a stored basket's user and id takes its place. Any other follows the user's stored ones."""
        codes, ids = _baskets(requests)
        first = np.searchsorted(codes, np.arange(len(ids)))
        user_ids = requests.user_ids[requests.user[first]]
        users = log.find_users(user_ids)
        items = through(log.find_items(requests.item_ids), requests.item)
        visible = Spans.grouped(items, codes, np.arange(len(ids))).where(items >= 0)
        purchases, baskets, last = _stored(log, users)
        stored = _find_baskets(log, users, ids)
        time = _times(requests, np.arange(len(ids)))
        time = np.where(np.isnan(time), _times(log.events, stored), time)
        basket = np.where(stored >= 0, stored, last + 1)
        place = np.searchsorted(baskets.values, basket)
        queries = BasketQueries(through(log.user_codes, users), visible, purchases, baskets, basket, place, time)
        return queries, {"user": user_ids, "basket": ids}
