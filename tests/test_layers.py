import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
import scipy.signal

from hmr_core.layers import BatchNorm, Conv, Layers
from hmr_core.trunks import TRUNKS, pretrained
from hmr_core.trunks.resnet import Blocks, Level
from smpl_jax import InputError

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("vmapped", [False, True])
@pytest.mark.parametrize(("size", "stride", "side"), [(1, 2, 7), (3, 1, 2), (3, 2, 6), (7, 2, 9)])
def test_every_spelling_of_convolution_matches_scipy(size, stride, side, vmapped):
    x, kernel = RNG.normal(size=(1, side, side + 1, 2)), RNG.normal(size=(size, size, 2, 3))
    actual = Conv(3, size, stride, vmapped).apply({"params": {"kernel": kernel}}, x)
    padded = np.pad(x[0], [(size // 2,) * 2] * 2 + [(0, 0)])
    expected = np.dstack(
        [scipy.signal.correlate(padded, kernel[..., o], "valid") for o in range(3)]
    )
    np.testing.assert_allclose(actual[0], expected[::stride, ::stride], atol=2e-2, rtol=2e-3)


@pytest.mark.parametrize(
    ("name", "millions"), [("resnet18", 11.18), ("resnet50", 23.51), ("hrnet_w48", 63.59)]
)
def test_trunks_have_their_published_sizes(name, millions):
    images = jax.ShapeDtypeStruct((1, 224, 224, 3), np.float32)
    maps, variables = jax.eval_shape(
        TRUNKS[name](Layers()).init_with_output, jax.random.key(0), images
    )
    assert maps[0].shape[1:3] == (56, 56)
    count = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
    assert count / 1e6 == pytest.approx(millions, abs=0.01)


def test_pretrained_weights_load_by_name_and_must_all_fit(tmp_path):
    own = Blocks(Layers(), Level(2, 1)).init(jax.random.key(0), np.zeros((1, 4, 4, 2)))
    variables = {collection: {"trunk": values} for collection, values in own.items()}
    fields = ("weight", "bias", "running_mean", "running_var")
    tensors = {f"0.bn{n}.{field}": RNG.random(2) for n in (1, 2) for field in fields}
    tensors["0.conv1.weight"] = RNG.random((2, 2, 3, 3))
    safetensors.numpy.save_file(tensors, path := str(tmp_path / "model.safetensors"))

    loaded = pretrained.load(variables, pretrained.Pretrained(("trunk",), path, fresh=("0.conv2",)))
    kernel = loaded["params"]["trunk"]["0.conv1"]["kernel"]
    assert kernel[2, 1, 0, 1] == pytest.approx(tensors["0.conv1.weight"][1, 0, 2, 1])
    variance = loaded["batch_stats"]["trunk"]["0.bn2"]["var"]
    assert variance == pytest.approx(tensors["0.bn2.running_var"])
    with pytest.raises(InputError, match=r"0\.conv2\.weight is missing"):
        pretrained.load(variables, pretrained.Pretrained(("trunk",), path))


@pytest.mark.parametrize(
    ("size", "stride", "side", "width"),
    [
        (1, 1, 9, 2),
        (1, 2, 9, 9),
        (3, 1, 4, 9),
        (3, 1, 9, 2),
        (3, 1, 9, 9),
        (3, 2, 9, 9),
        (5, 2, 9, 9),
        (7, 2, 9, 9),
    ],
)
def test_every_spelling_of_convolution_has_jaxs_own_gradient(size, stride, side, width):
    x, kernel = RNG.normal(size=(2, side, side + 1, 5)), RNG.normal(size=(size, size, 5, width))

    def ours(x, kernel):
        return Conv(width, size, stride).apply({"params": {"kernel": kernel}}, x)

    def plain(x, kernel):
        padding, layout = [(size // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)

    with jax.default_matmul_precision("highest"):
        actual, expected = (
            jax.jit(jax.grad(lambda *a, f=f: jax.numpy.sin(f(*a) / 9).sum(), (0, 1)))(x, kernel)
            for f in (ours, plain)
        )
    chex.assert_trees_all_close(actual, expected, atol=1e-4)


@pytest.mark.parametrize("train", [False, True])
def test_batch_norm_matches_flaxs_in_values_statistics_and_gradients(train):
    x = RNG.normal(2, 3, (4, 5, 3)).astype(np.float32)
    variables = {"params": dict(zip(("scale", "bias"), RNG.random((2, 3)), strict=True))}
    variables["batch_stats"] = dict(zip(("mean", "var"), RNG.random((2, 3)), strict=True))

    def results(module):
        def objective(variables, x):
            y, new = module.apply(variables, x, mutable="batch_stats")
            return jax.numpy.sin(y).sum(), (y, new)

        return jax.jit(jax.grad(objective, (0, 1), has_aux=True))(variables, x)

    ours, flaxs = (
        BatchNorm(train, None, nn.initializers.ones),
        nn.BatchNorm(not train, momentum=0.9),
    )
    chex.assert_trees_all_close(results(ours), results(flaxs), atol=1e-4, rtol=1e-4)
