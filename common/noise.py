"""Random items added on purpose, to measure how well a model stands them."""

from dataclasses import replace

import numpy as np

from common.queries import Holdout, TrainingData
from common.sampling import draw_unowned
from common.spans import Spans


def _doubled(rng: np.random.Generator, count: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers, of which each comes twice with chance `share`, and where the second copies are."""
    rows = np.repeat(np.arange(count), 1 + (rng.random(count) < share))
    return rows, np.diff(rows, prepend=-1) == 0


def noisy_training(data: TrainingData, share: float, rng: np.random.Generator) -> TrainingData:
    """With chance `share`, a training event is followed, in its basket, by an item that its user has not bought."""
    events = data.events
    rows, added = _doubled(rng, len(events.item), share)
    item = events.item[rows]
    item[added] = draw_unowned(rng, events.user, events.item, data.n_items, events.user[rows[added]])
    rows, item = rows[item >= 0], item[item >= 0]
    if events.basket is not None:
        once = np.unique(events.basket[rows].astype(np.int64) * data.n_items + item, return_index=True)[1]
        rows, item = rows[once], item[once]
    columns = {name: x[rows] for name in ("user", "basket", "time") if (x := getattr(events, name)) is not None}
    return replace(data, events=replace(events, item=item, **columns))


def noisy_queries(part: Holdout, n_items: int, share: float, rng: np.random.Generator) -> Holdout:
    """With chance `share`, a visible item is followed by one that is neither visible nor a target."""
    visible, targets = part.queries.visible, part.targets
    (query, index), (asker, answer) = visible.flat(), targets.flat()
    rows, added = _doubled(rng, len(query), share)
    taken = np.concatenate([query, asker]), np.concatenate([visible.values[index], targets.values[answer]])
    query, item = query[rows], visible.values[index[rows]]
    item[added] = draw_unowned(rng, *taken, n_items, query[added])
    noisy = Spans.grouped(item, query, np.arange(len(part))).where(item >= 0)
    return replace(part, queries=replace(part.queries, visible=noisy))
