import numpy as np
import pytest

from input_pipeline.sampling import Sampler


@pytest.mark.parametrize("seed", range(10))
def test_batches_are_full_and_follow_the_weights(seed):
    rng = np.random.default_rng(seed)
    weights, batch_size = rng.random(4) ** 4, int(rng.integers(1, 9))
    sampler = Sampler([5, 50, 7, 1], weights.tolist(), batch_size, seed)
    batches = np.array([sampler.batch(step) for step in range(200)])
    assert batches.shape == (200, batch_size, 2)
    counts = np.bincount(batches[..., 0].ravel(), minlength=4)
    np.testing.assert_allclose(counts, 200 * batch_size * weights / weights.sum(), atol=3)


def test_each_epoch_is_a_new_permutation():
    sampler = Sampler([30], [1], batch_size=4, seed=0)
    first, second = np.array([sampler.batch(step) for step in range(15)])[..., 1].reshape(2, 30)
    assert sorted(first) == sorted(second) == list(range(30))
    assert first.tolist() not in (second.tolist(), list(range(30)))
    assert Sampler([30], [1], batch_size=4, seed=1).batch(0) != sampler.batch(0)
