from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from common.config import TrainConfig
from common.rowwise import RowMoments, SomeRows, take_out, update_rows
from common.step import init_state, make_optimiser, train_step
from eicd_jax.eicd import ITEM_TABLE
from tests import shops


def test_a_rarely_touched_row_ends_where_adam_takes_it():
    config, gradients = TrainConfig(learning_rate=0.01, weight_decay=0.05), np.zeros((1200, 1, 2), np.float32)
    gradients[[600, 900, 1100], 0] = [[1, -2], [3, 1], [-0.5, 1]]
    adam, start = make_optimiser(config), {"table": jnp.ones((1, 2))}

    def step(carried, gradient):
        updates, moments = adam.update({"table": gradient}, carried[1], carried[0])
        return (optax.apply_updates(carried[0], updates), moments), None

    dense = jax.lax.scan(step, (start, adam.init(start)), gradients)[0][0]["table"]
    vectors, moments = start["table"], RowMoments.of(start["table"])
    for number in (600, 900, 1100, 1199):
        vectors, moments = update_rows(config, moments, number + 1, SomeRows(jnp.arange(1), vectors), gradients[number])
    np.testing.assert_allclose(vectors, dense, atol=0.01)
    assert np.abs(dense - (1 - 0.01 * 0.05) ** 1200).min() > 0.05, "the gradients moved it"


@pytest.mark.parametrize("loss", ["softmax", "bce"])
def test_a_first_step_by_rows_equals_a_dense_one(loss):
    def first_step(dense_items):
        task, settings, split = shops.prepare("eicd", dense_items=dense_items, loss=loss, negatives=4, weight_decay=0.0)
        trainer, key = task.model(settings).prepare(split.data, 2), jax.random.key(0)
        state, batch = init_state(trainer, settings.train, key), jax.tree.map(lambda x: x[0], trainer.batches(key))
        after, terms = jax.jit(partial(train_step, trainer, settings.train))(state, trainer.constants, batch, key)
        assert (after.rows is None) == (dense_items > 0)
        return take_out(after.params, ITEM_TABLE)[1] - take_out(state.params, ITEM_TABLE)[1], terms

    (by_rows, terms), (dense, dense_terms) = first_step(0), first_step(10**6)
    assert jax.tree.map(float, terms) == pytest.approx(jax.tree.map(float, dense_terms), rel=1e-5)
    np.testing.assert_allclose(by_rows, dense, atol=2e-4)
    assert 0 < np.any(by_rows, axis=1).sum() < len(dense)


def test_by_rows_it_learns_on_two_devices_as_on_one_and_in_bfloat16():
    one, two, half = (
        shops.fit("eicd", dense_items=0, evidence=False, **changes)
        for changes in ({}, {"devices": 2}, {"precision": "bfloat16"})
    )
    assert min(model.metrics["test"]["HR@5"] for model in (one, two, half)) > 0.7
    np.testing.assert_allclose(*([line["loss"] for line in model.fitted.history] for model in (one, two)), atol=1e-2)
