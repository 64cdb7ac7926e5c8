"""The table of next-item models. The first is the default."""

from common.settings import Entry

MODELS = {
    "eicd": Entry("eicd_jax.config:EICDConfig", "eicd_jax.eicd:EICD"),
    "popularity": Entry("common.config:ModelConfig", "common.popularity:Popularity"),
}
