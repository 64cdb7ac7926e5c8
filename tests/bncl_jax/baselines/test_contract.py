import pytest

from tests import baselines


@pytest.mark.parametrize("name", baselines.names("basket"))
def test_a_baseline_learns_repeats_ignores_held_out_events_saves_and_recommends(name, tmp_path):
    baselines.keeps_the_contract("basket", name, tmp_path)
