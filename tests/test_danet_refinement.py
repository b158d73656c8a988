import jax
import numpy as np
from scipy.special import expit

from danet_jax.refinement import ChainLstms, Refinement
from hmr_core.layers import Layers

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(2, 24, 8)).astype(np.float32)


def plain_lstm(kernel, bias, chain, start):
    """Each joint's outputs in both directions, and each direction's last state."""
    outputs, last = {joint: [] for joint in chain}, []
    for direction, order in enumerate([chain, chain[::-1]]):
        hidden, cell = start[direction]
        for joint in order:
            gates = np.hstack([FEATURES[:, joint], hidden]) @ kernel[direction] + bias[direction]
            i, f, g, o = np.split(gates, 4, axis=1)
            cell = expit(f) * cell + expit(i) * np.tanh(g)
            hidden = expit(o) * np.tanh(cell)
            outputs[joint].append(hidden)
        last.append((hidden, cell))
    return outputs, last


def test_lstms_match_running_each_chain_by_hand():
    kernel, bias = RNG.normal(0, 0.4, (5, 2, 16, 32)), RNG.normal(size=(5, 2, 1, 32))
    zero = np.zeros((2, 2, 2, 8))
    expected, after_spine = plain_lstm(kernel[0], bias[0], [0, 3, 6, 9], zero)
    for weights, chain, start in [
        (0, [12, 15], after_spine),
        (1, [0, 1, 4, 7, 10], zero),
        (2, [0, 2, 5, 8, 11], zero),
        (3, [9, 13, 16, 18, 20, 22], after_spine),
        (4, [9, 14, 17, 19, 21, 23], after_spine),
    ]:
        expected = plain_lstm(kernel[weights], bias[weights], chain, start)[0] | expected
    with jax.default_matmul_precision("highest"):
        actual = ChainLstms().apply({"params": {"kernel": kernel, "bias": bias}}, FEATURES)
    for joint in range(24):
        np.testing.assert_allclose(actual[:, joint], np.hstack(expected[joint]), atol=1e-5)


def test_a_rotation_moves_only_the_positions_below_it_but_refines_its_neighbours():
    module = Refinement(Layers())
    variables = module.lazy_init(
        jax.random.key(0), jax.ShapeDtypeStruct(FEATURES.shape, np.float32)
    )
    turned = FEATURES.copy()
    turned[:, 4] += 1  # The left knee.
    before, after = (jax.jit(module.apply)(variables, x) for x in (FEATURES, turned))
    moved = [
        np.flatnonzero(np.any(a != b, axis=(0, 2))).tolist()
        for a, b in zip(before, after, strict=True)
    ]
    assert moved == [[7, 10], [1, 4, 7, 10], [1, 4, 7, 10]]
