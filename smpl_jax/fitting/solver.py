"""Levenberg-Marquardt on the targets' robust errors, the priors and the joint limits."""

import functools
import threading
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jaxtyping import Array, Float

from smpl_jax import joints, limits, rotations
from smpl_jax.body import Body
from smpl_jax.fitting.points import BETAS, POSE, TRANSLATION, Points, camera_of, pack
from smpl_jax.fitting.problem import Fit, Options, Target
from smpl_jax.fitting.starts import starts
from smpl_jax.precision import einsum, matmul
from smpl_jax.prior import JOINTS, PosePrior, mean

ONE_AT_A_TIME = threading.Lock()
"""Threads must hold it until their fit is ready. On a CPU each of JAX's batched factorisations
blocks a thread of its pool to wait for the others, so several at once can wait for ever."""

_KNEES = 3 * joints.indices(("left_knee", "right_knee"), joints.SKELETON)
_STRAIGHT, _SLIGHT_BEND = -0.1, 0.4  # At rest, knees are already a little bent.
_LIMIT_ERROR = 0.01
_GROUP = 32  # People at a time: more would spill the cache.


@functools.partial(jax.jit, static_argnames="options")
def fit(
    body: Body,
    prior: PosePrior,
    targets: Sequence[Target],
    start: Fit | None = None,
    options: Options = Options(),  # noqa: B008 (It is immutable.)
) -> Fit:
    """The most probable body for each person. The targets and `start` share their batch axes.

    2D positions are in any units that `camera` can scale to; y points down.
    """
    batch = targets[0].rows.shape[:-1]

    def one(person: tuple[Sequence[Target], Fit | None]) -> Fit:
        groups = [Points.of(body, target) for target in person[0]]
        first = starts(groups, mean(prior)) if person[1] is None else pack(*person[1][:4])[None]
        found, costs = jax.vmap(lambda x: _descend(x, groups, prior, options))(first)
        return _unpack(found[jnp.argmin(costs)], costs.min())

    people = jax.tree.map(lambda x: x.reshape(-1, *x.shape[len(batch) :]), (targets, start))
    # Whole groups only, since a remainder would be compiled separately.
    count = len(people[0][0].rows)
    group = -(-count // -(-count // _GROUP))
    rows = np.arange(count + -count % group) % count
    fits = jax.lax.map(one, jax.tree.map(lambda x: x[rows], people), batch_size=group)
    return jax.tree.map(lambda x: x[:count].reshape((*batch, *x.shape[1:])), fits)


def _descend(
    first: Float[Array, " 88"], groups: Sequence[Points], prior: PosePrior, options: Options
) -> tuple[Array, Array]:
    def cost(x: Array, errors: Sequence[Array], trust: Array) -> Array:
        squares = (trust * jnp.sum(error**2, axis=-1) / options.outlier**2 for error in errors)
        robust = sum(options.outlier**2 / 2 * jnp.log1p(square).sum() for square in squares)
        return robust + _regularize(x, first, prior, options)[0]

    def step(state: tuple[Array, Array], trust: Array) -> tuple[tuple[Array, Array], Array]:
        x, damping = state
        _, gradient, curvature = _regularize(x, first, prior, options)
        errors, jacobians = zip(*(group.linearize(x) for group in groups), strict=True)
        for error, jacobian in zip(errors, jacobians, strict=True):
            pull = jnp.sqrt(trust / (1 + trust * jnp.sum(error**2, axis=-1) / options.outlier**2))
            rows = (jacobian * pull[:, None, None]).reshape(-1, len(x))
            gradient += matmul((error * pull[:, None]).ravel(), rows)
            curvature += matmul(rows.T, rows)
        curvature += jnp.diag(damping + 1e-5 * jnp.diag(curvature))
        moved = x - jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(curvature), gradient)
        before, after = (
            cost(x, errors, trust),
            cost(moved, [g.errors(moved) for g in groups], trust),
        )
        better = after < before
        state = jnp.where(better, moved, x), jnp.where(better, damping / 2, 6 * damping + 1)
        return state, jnp.where(better, after, before)

    remaining = np.clip(1 - 2 * np.arange(1, options.steps + 1) / options.steps, 0, 1)
    trusts = jnp.asarray(options.loosen ** (-2 * remaining))
    (found, _), costs = jax.lax.scan(step, (first, jnp.float32(10)), trusts)
    return found, costs[-1]


def _regularize(
    x: Array, first: Array, prior: PosePrior, options: Options
) -> tuple[Array, Float[Array, " 88"], Float[Array, "88 88"]]:
    """The cost that does not depend on the targets, with its gradient and curvature."""
    pose = x[POSE]
    beyond = pose - jnp.clip(pose, limits.LOWER.ravel(), limits.UPPER.ravel())
    # Where each acts, how far it is stretched, and its stiffness.
    springs: list[tuple[slice, Array, Array | float]] = [
        (POSE, beyond, (beyond != 0) / _LIMIT_ERROR**2),
        (BETAS, x[BETAS], options.shape_prior),
        (slice(BETAS.stop), (x - first)[: BETAS.stop], options.stay**2),
    ]
    cost, gradient, diagonal = jnp.zeros(()), jnp.zeros_like(x), jnp.zeros_like(x)
    for where, stretch, stiffness in springs:
        cost += jnp.sum(stiffness * stretch**2) / 2
        gradient = gradient.at[where].add(stiffness * stretch)
        diagonal = diagonal.at[where].add(stiffness)

    bend = (x[_KNEES] - _STRAIGHT) / _SLIGHT_BEND
    cost += options.straight_knees * jnp.log1p(bend**2).sum() / 2
    stiffness = options.straight_knees / (1 + bend**2) / _SLIGHT_BEND**2
    gradient = gradient.at[_KNEES].add(stiffness * bend * _SLIGHT_BEND)
    diagonal = diagonal.at[_KNEES].add(stiffness)

    # Only the mixture's most probable component counts, which makes the prior a quadratic.
    away = x[JOINTS] - prior.means[:, JOINTS]
    slopes = einsum("kab,kb->ka", prior.precisions, away)
    surprise = jnp.sum(slopes * away, axis=-1) / 2 + prior.offsets
    best = jnp.argmin(surprise)
    return (
        cost + options.prior * surprise[best],
        gradient.at[JOINTS].add(options.prior * slopes[best]),
        jnp.diag(diagonal).at[JOINTS, JOINTS].add(options.prior * prior.precisions[best]),
    )


def _unpack(x: Array, cost: Array) -> Fit:
    pose = rotations.axis_angle_to_quaternion(x[POSE].reshape(24, 3))
    pose = rotations.quaternion_to_axis_angle(pose)  # At most half a turn.
    return Fit(pose, x[BETAS], camera_of(x), x[TRANSLATION], cost)
