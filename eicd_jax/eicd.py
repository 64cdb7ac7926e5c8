"""EICD-Rec (Scientific Reports, 2025, s41598-025-03047-y) as a model for the shared loop."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from common.devices import Devices
from common.embedding import start_from
from common.keys import Chance, generator, named
from common.kmeans import kmeans
from common.model import Model, Tables, Trainer
from common.negatives import Sampler
from common.queries import Queries, TrainingData
from common.sampling import draw_unowned
from common.shards import ALONE, Shard
from common.spans import Spans
from eicd_jax.config import EICDConfig
from eicd_jax.encoder import Embeddings, Encoder, Labels
from eicd_jax.objective import Corpus, eicd_loss, lay_out
from eicd_jax.packing import Layout
from eicd_jax.scoring import encode, score_items, user_points
from eicd_jax.windows import Dealer, cut_windows

KMEANS_ITERATIONS = 8
KMEANS_USERS = 40_000
"""The intents of more users than this are found from a fresh sample each epoch."""


@cache
def _kmeans_step(devices: Devices) -> Any:
    return devices.compile(partial(kmeans, iterations=KMEANS_ITERATIONS))


@partial(jax.jit, static_argnums=0)
def _init(embeddings: Embeddings, labels: Labels, key: Array) -> dict[str, Any]:
    x, tables = embeddings.init_with_output(named(key, "embeddings"), jnp.zeros(1, int), labels)
    encoder = Encoder(embeddings.config, Layout(((1, 1),))).init(
        named(key, "encoder"), x[:, None], jnp.ones((1, 1), int)
    )
    return {"embeddings": tables, "encoder": encoder}


@partial(jax.jit, static_argnums=0)
def _item_tables(embeddings: Embeddings, params: Any, labels: Labels) -> Tables:
    net = embeddings.bind(params)
    items = net.items(jnp.arange(embeddings.n_items), labels)
    tables = {"items": items, "inverse_lengths": jax.lax.rsqrt(jnp.sum(items**2, axis=1) + 1e-12)}
    return tables | ({"categories": net.categories, "category": labels.category} if net.n_categories else {})


class EICDTrainer(Trainer):
    """Its memory holds the intents' centroids and, for Eq. 15, the epoch's negatives."""

    def __init__(self, config: EICDConfig, data: TrainingData, batch_size: int | None) -> None:
        self.config, self.data = config, data
        events, catalogue, users = data.events, data.catalogue, np.arange(data.n_users)
        self.histories = Queries(users, Spans.grouped(events.item, events.user, users))
        windows = cut_windows(self.histories.visible, config.max_length, prefixes=config.mixer == "circular")
        self.dealer = Dealer.of(windows.lengths, data.n_items, batch_size)
        categories, self.category = np.unique(catalogue.category, return_inverse=True)
        self.embeddings = Embeddings(
            config,
            data.n_items,
            n_labels=len(catalogue.labels) if config.attributes else 0,
            n_categories=len(categories) if config.category_tower and len(categories) > 1 else 0,
        )
        self.constants = Corpus(
            jnp.asarray(events.item),
            jnp.asarray(events.user),
            jnp.asarray(windows.start),
            jnp.asarray(windows.lengths),
            Labels(jnp.asarray(self.category), jnp.asarray(catalogue.attributes)),
            Sampler.of(data.popularity),
            Sampler.of(np.bincount(self.category, data.popularity)),
        )

    def init(self, key: Array) -> tuple[Any, Any]:
        params = _init(self.embeddings, self.constants.labels, key)
        tables = params["embeddings"]["params"]["item"]
        tables["items"] = start_from(tables["items"], self.data.item_vectors)
        memory = {"centroids": np.zeros((self.config.intents, self.config.dimensions), np.float32)}
        return params, memory | self._unowned(key)

    def _unowned(self, key: Array) -> dict[str, np.ndarray]:
        """For each event, an item and a category that its user does not have."""
        if self.config.loss != "bce":
            return {}
        rng, user, item = generator(named(key, "unowned")), self.data.events.user, self.data.events.item
        draws = [draw_unowned(rng, user, codes, codes.max() + 1, user) for codes in (item, self.category[item])]
        return {"unowned": np.stack(draws)}

    def batches(self, key: Array) -> tuple[np.ndarray, ...]:
        return self.dealer.batches(generator(key))

    def refresh(self, params: Any, memory: Any, key: Array, devices: Devices) -> Any:
        """The E-step (Eq. 19): cluster the users' pooled states, starting from the last centroids."""
        centroids = memory["centroids"]
        if self.config.intent_weight > 0:
            rng = generator(named(key, "k-means"))
            users = self.histories[rng.permutation(len(self.histories))[:KMEANS_USERS]]
            points = user_points(self.config, self.export(params, memory), users, devices)
            spares = np.resize(points, centroids.shape)
            arguments = devices.replicate((centroids if centroids.any() else spares, points, spares))
            centroids = devices.first(_kmeans_step(devices)(*arguments))
        return {"centroids": centroids} | self._unowned(key)

    def loss(
        self, params: Any, memory: Any, constants: Corpus, batch: Any, chance: Chance, shard: Shard = ALONE
    ) -> dict[str, Array]:
        rows = lay_out(constants, self.dealer.widths, batch, shard)
        return eicd_loss(self.embeddings, params, memory, constants, rows, self.data.mask_seen, chance, shard)

    def export(self, params: Any, memory: Any) -> Tables:
        tables = _item_tables(self.embeddings, params["embeddings"], self.constants.labels)
        return tables | {"encoder": params["encoder"], "centroids": memory["centroids"]}


class EICD(Model):
    def prepare(self, data: TrainingData, batch_size: int | None) -> EICDTrainer:
        return EICDTrainer(self.config, data, batch_size)

    def scores(self, tables: Tables, queries: Queries) -> Float[Array, "queries items"]:
        return score_items(self.config, tables, encode(self.config, tables, queries.visible)[0])
