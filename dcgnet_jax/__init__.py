"""DC-GNet (Zhou, Jiang, Cai and Lei, ACM MM 2021), and its two extractors, HMR and CMR."""

from dcgnet_jax.method import MeshRegression, cmr, dcgnet, hmr
from dcgnet_jax.settings import CmrSettings, HmrSettings, RefinerSettings

__all__ = [
    "CmrSettings",
    "HmrSettings",
    "MeshRegression",
    "RefinerSettings",
    "cmr",
    "dcgnet",
    "hmr",
]
