"""DaNet: Zhang, Cao, Lu, Ouyang and Sun, "Decompose-and-aggregate Network", ACM MM 2019."""

from danet_jax.method import DaNet
from danet_jax.settings import Settings

__all__ = ["DaNet", "Settings"]
