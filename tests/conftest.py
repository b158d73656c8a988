import importlib.util
import os
import sys
import tempfile
from unittest import mock

import pytest

# Set before JAX is imported, and inherited by xdist's workers and the commands that tests start.
_CACHE = tempfile.TemporaryDirectory(prefix="hmr-jax-tests-")
os.environ.setdefault("HMR_JAX_CACHE", _CACHE.name)


def pytest_configure():
    from hmr_jax import runtime

    runtime.configure()


@pytest.fixture(autouse=True, scope="module")
def forget_programs():
    """All the tests' programs together would pass Linux's limit on memory maps."""
    import jax

    jax.clear_caches()


@pytest.fixture(scope="session")
def body():
    import smpl_jax

    return smpl_jax.load()


@pytest.fixture(scope="session")
def people(body):
    """Stored examples of generated people."""
    from input_pipeline.generated.people import generate
    from smpl_jax import prior

    return list(generate(body, prior.load(), count=8, size=192, seed=5))


@pytest.fixture(scope="session")
def timm():
    # timm imports torchvision for its data loading, which these models do not use.
    names = ("", ".ops.misc", ".transforms", ".transforms.functional", ".datasets")
    if importlib.util.find_spec("torchvision"):
        return importlib.import_module("timm")
    stand_ins = {f"torchvision{name}": mock.MagicMock(__spec__=None) for name in names}
    stand_ins["torchvision.ops.misc"].FrozenBatchNorm2d = type("Unused", (), {})
    sys.modules.update(stand_ins)
    module = importlib.import_module("timm")
    for name in stand_ins:
        del sys.modules[name]
    return module
