import os
import tempfile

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
    from tests import peers

    return peers.import_timm()
