"""The five programs for manycore."""

import math

import numpy as np

import manycore as mc
import manycore.numpy as xp
from benchmarks.gradients.problems import (
    CELLS,
    DAMPING,
    FLOOR,
    GRAVITY,
    LAMBDA,
    MPM_DT,
    MU,
    SPRING_DT,
    STATES,
    STIFFNESS,
)
from examples.gallery.smoke import error as smoke_error

kernel = mc.kernel(fastmath=True, float32=True)
Points, Matrices = mc.Array[np.float32, (None, 2)], mc.Array[np.float32, (None, 2, 2)]
Grid = mc.Array[np.float32, (None, None, 3)]  # momentum or velocity, and mass


def _differentiated(loss, count, *inputs):
    arguments = [mc.asarray(each) if isinstance(each, np.ndarray) else each for each in inputs]
    both = mc.value_and_grad(loss, argnums=tuple(range(count)))
    return lambda: both(*arguments)


def smoke(*inputs):
    return _differentiated(smoke_error, 1, *inputs)


@kernel
def pull(rest, ends, x: Points, v: Points):
    s = mc.global_id(0)
    a, b = ends[s, 0], ends[s, 1]
    gap = x[b] - x[a]
    kick = SPRING_DT * STIFFNESS * (1 - rest[s] / np.linalg.norm(gap)) * gap
    for axis in range(2):
        mc.atomic_add(v, (a, axis), kick[axis])
        mc.atomic_add(v, (b, axis), -kick[axis])


@kernel
def drift(x: Points, v: Points):
    i = mc.global_id(0)
    v[i] *= DAMPING
    x[i] += SPRING_DT * v[i]


def springs_error(rest, ends, x, target, steps):
    x, v = x.copy(), xp.zeros_like(x)
    for _ in range(steps):
        pull(rest, ends, x, v, grid=len(rest))
        drift(x, v, grid=len(x))
    return ((x - target) ** 2).mean()


def springs(*inputs):
    return _differentiated(springs_error, 1, *inputs)


def _stencil(position):
    corner = (position * CELLS - 0.5).astype(np.int32)
    f = position * CELLS - corner.astype(np.float32)
    return corner, f, (0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2)


@kernel
def to_grid(x: Points, v: Points, affine: Matrices, strain: Matrices, grid: Grid):
    p, eye = mc.global_id(0), np.eye(2, dtype=np.float32)
    corner, f, weights = _stencil(x[p])
    new = (eye + MPM_DT * affine[p]) @ strain[p]
    strain[p] = new
    stress = MU * (new @ new.T - eye) + LAMBDA * math.log(new[0, 0] * new[1, 1] - new[0, 1] * new[1, 0]) * eye
    spread = affine[p] - 4 * MPM_DT * CELLS**2 * stress
    for i, across in enumerate(weights):
        for j, up in enumerate(weights):
            weight, at = across[0] * up[1], (corner[0] + i, corner[1] + j)
            momentum = weight * (v[p] + spread @ (np.array((i, j), np.float32) - f) / CELLS)
            mc.atomic_add(grid, (*at, 0), momentum[0])
            mc.atomic_add(grid, (*at, 1), momentum[1])
            mc.atomic_add(grid, (*at, 2), weight)


@kernel
def on_grid(grid: Grid):
    i, j = mc.global_id(0), mc.global_id(1)
    velocity = grid[i, j, :2] / (grid[i, j, 2] + 1e-4)
    velocity[1] -= MPM_DT * GRAVITY
    grid[i, j, :2] = velocity if j >= FLOOR else 0 * velocity


@kernel
def from_grid(grid: Grid, x: Points, v: Points, affine: Matrices):
    p = mc.global_id(0)
    corner, f, weights = _stencil(x[p])
    velocity, spread = np.zeros(2, np.float32), np.zeros((2, 2), np.float32)
    for i, across in enumerate(weights):
        for j, up in enumerate(weights):
            share = across[0] * up[1] * grid[corner[0] + i, corner[1] + j, :2]
            velocity += share
            spread += 4 * CELLS * np.outer(share, np.array((i, j), np.float32) - f)
    v[p], affine[p] = velocity, spread
    x[p] += MPM_DT * velocity


def mpm_error(v, x, target, steps):
    x, affine = x.copy(), mc.zeros((len(x), 2, 2), np.float32)
    strain = affine + xp.eye(2, dtype=np.float32)
    for _ in range(steps):
        grid = mc.zeros((CELLS, CELLS, 3), np.float32)
        to_grid(x, v, affine, strain, grid, grid=len(x))
        on_grid(grid, grid=(CELLS, CELLS))
        from_grid(grid, x, v, affine, grid=len(x))
    return ((x - target) ** 2).mean()


def mpm(*inputs):
    return _differentiated(mpm_error, 1, *inputs)


def splats(*inputs):
    from examples.gallery.torch_splats import draw  # which imports PyTorch

    def error(centres, shapes, colours, target):
        return ((draw(centres, shapes, colours, *target.shape[:2]) - target) ** 2).mean()

    return _differentiated(error, 3, *inputs)


Rates, Mixers = mc.Array[np.float32, (None, STATES)], mc.Array[np.float32, (None, None, STATES)]


@kernel
def selective_scan(x, steps, a: Rates, b: Mixers, c: Mixers, y):
    batch, channel = mc.global_id(0), mc.global_id(1)
    state, rates = np.zeros(STATES, np.float32), a[channel].copy()
    for t in range(x.shape[1]):
        step = steps[batch, t, channel]
        state = np.exp(step * rates) * state + step * x[batch, t, channel] * b[batch, t]
        y[batch, t, channel] = state @ c[batch, t]


def scan_error(x, steps, a, b, c):
    y = xp.empty_like(x)
    selective_scan(x, steps, a, b, c, y, grid=(len(x), len(a)))
    return (y**2).mean()


def scan(*inputs):
    return _differentiated(scan_error, 5, *inputs)
