"""What sets next-item and within-basket recommendation apart. The rest of `common` serves both through this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import ClassVar

import numpy as np

from common.config import SplitConfig
from common.events import Dataset, Events
from common.evidence.features import Evidence
from common.model import Model
from common.queries import Queries
from common.reading.config import Task as TaskName
from common.settings import Entry, Settings
from common.splits import Log, Split

Labels = dict[str, np.ndarray]
"""The columns that name each query in the output, in the user's own ids."""


class Task(ABC):
    name: ClassVar[TaskName]
    models: ClassVar[Mapping[str, Entry]]
    floors: ClassVar[tuple[str, ...]]
    """Models that need no training, shown beside every result."""
    metrics: ClassVar[tuple[str, ...]]
    cutoffs: ClassVar[tuple[int, ...]]
    splits: ClassVar[tuple[str, ...]]
    """The first is the default."""
    evidence: ClassVar[type[Evidence]]

    def model(self, settings: Settings) -> Model:
        return resolve_name(self.models[settings.model].model)(settings.network)

    @abstractmethod
    def split(self, dataset: Dataset, config: SplitConfig, moment: float | None, rng: np.random.Generator) -> Split:
        """Hold out the test and validation parts. `moment` is the config's `split_time` on the events' clock."""

    @abstractmethod
    def stored_queries(self, log: Log, users: np.ndarray) -> tuple[Queries, Labels]:
        """A query for each of the log's `users` from all that it holds of them. For -1 it holds nothing."""

    @abstractmethod
    def requested_queries(self, log: Log, requests: Events) -> tuple[Queries, Labels]:
        """The queries in a request."""
