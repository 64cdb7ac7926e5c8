"""The table of within-basket models. The first is the default."""

from common.settings import Entry

MODELS = {
    "bncl": Entry("bncl_jax.config:BNCLConfig", "bncl_jax.bncl:BNCL"),
    "personpop": Entry("common.config:ModelConfig", "bncl_jax.baselines.personpop:PersonPop"),
    "popularity": Entry("common.config:ModelConfig", "common.popularity:Popularity"),
}
