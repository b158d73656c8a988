import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from hmr_core import products, transformer
from hmr_core.layers import Layers
from hmr_core.trunks import TRUNKS, dinov2
from smpl_jax import InputError
from tests.support import write_tiny_trunk

RNG = np.random.default_rng(0)


class ProductTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_values_and_gradients_are_a_matrix_products(self):
        left, right, weights = (RNG.normal(size=(2, *s)) for s in ((5, 7), (7, 3), (5, 3)))
        expected = left @ right, weights @ right.mT, left.mT @ weights
        for dtype, tolerance in ((jnp.float32, 1e-5), (jnp.bfloat16, 0.08)):
            for flip in (False, True):

                @self.variant
                def run(left, right, dtype=dtype, flip=flip):
                    def multiply(a, b):
                        return products.product(dtype, a, b.mT if flip else b, flip)

                    value, pull = jax.vjp(multiply, left, right)
                    return value, *pull(jnp.asarray(weights))

                with jax.default_matmul_precision("highest"):
                    actual = run(jnp.asarray(left), jnp.asarray(right))
                chex.assert_trees_all_close(actual, expected, atol=tolerance)


def test_attention_is_jaxs():
    roles = RNG.normal(size=(3, 2, 9, 12)).astype(np.float32)
    with jax.default_matmul_precision("highest"):
        expected = jax.nn.dot_product_attention(*roles.reshape(3, 2, 9, 3, 4)).reshape(2, 9, 12)
        np.testing.assert_allclose(transformer.attend(*roles, 3, jnp.float32), expected, atol=1e-5)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = write_tiny_trunk(tmp_path_factory.mktemp("trunk") / "tiny.safetensors")
    trunk, images = TRUNKS["dinov2_tiny"](Layers()), RNG.normal(size=(2, 28, 42, 3)).astype("f")
    return trunk, images, safetensors.numpy.load_file(path), trunk.init(jax.random.key(0), images)


def test_adapters_act_and_learn_as_a_change_of_the_weights_would(tiny):
    trunk, images, frozen, fresh = tiny
    adapters = jax.tree.map(lambda x: RNG.normal(0, 0.1, x.shape).astype("f"), fresh["params"])
    weights = RNG.normal(size=(2, 7, 32))
    unadapted = trunk.clone(first_adapted=2)

    def merged(adapters):
        names = [name.removesuffix(".up") for name in adapters if name.endswith(".up")]
        changes = {f"{n}.weight": adapters[f"{n}.up"].T @ adapters[f"{n}.down"] / 2 for n in names}
        changed = frozen | {name: frozen[name] + change for name, change in changes.items()}
        return jnp.sum(unadapted.apply({"frozen": changed}, images)[-1] * weights)

    def adapted(adapters):
        return jnp.sum(trunk.apply({"frozen": frozen, "params": adapters}, images)[-1] * weights)

    assert len(adapters) == 12
    with jax.default_matmul_precision("highest"):
        ours, plain = (jax.jit(jax.value_and_grad(f))(adapters) for f in (adapted, merged))
        assert not any(x.any() for name, x in fresh["params"].items() if name.endswith(".up"))
    assert min(abs(gradient).max() for gradient in jax.tree.leaves(plain)) > 1e-3
    chex.assert_trees_all_close(ours, plain, atol=1e-4, rtol=1e-3)


def test_weights_of_another_size_are_refused(tiny):
    _, images, frozen, _ = tiny
    with pytest.raises(InputError, match="facebook/dinov2-small"):
        TRUNKS["dinov2_small"](Layers()).apply({"frozen": frozen}, images)


def test_merged_adapters_give_what_they_gave_apart(tiny):
    trunk, images, frozen, fresh = tiny
    adapters = jax.tree.map(lambda x: RNG.normal(0, 0.1, x.shape).astype("f"), fresh["params"])
    merged = dinov2.merge_adapters(frozen, adapters)
    with jax.default_matmul_precision("highest"):
        apart = jax.jit(trunk.apply)({"frozen": frozen, "params": adapters}, images)
        chex.assert_trees_all_close(
            jax.jit(trunk.apply)({"frozen": merged}, images), apart, atol=1e-4
        )


def test_a_narrow_trunk_sees_the_middle_columns_only(tiny):
    trunk, _, frozen, fresh = tiny
    images = RNG.normal(size=(1, 14, 84, 3)).astype("f").repeat(3, axis=0)
    images[1, :, :14] = images[1, :, 70:] = images[2, :, 14:28] = 0
    tokens = jax.jit(trunk.clone(layers=Layers(narrow=True)).apply)(
        fresh | {"frozen": frozen}, images
    )
    plain, without_sides, without_more = tokens[-1]
    np.testing.assert_allclose(without_sides, plain, atol=1e-5)
    np.testing.assert_array_equal(plain[np.array([1, 6])], plain[np.array([2, 5])])
    assert abs(without_more - plain).max() > 0.01
