"""The five programs for Warp. Its tape allows no overwriting, so each step has its own arrays, which are made once."""

from typing import Any

import numpy as np
import warp as wp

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
    SWEEPS,
    WINDOW,
)
from benchmarks.places import BUILD

wp.config.kernel_cache_dir = str(BUILD / "warp")
wp.set_module_options({"fast_math": True, "optimization_level": 3})

Line, Plane, Cube = wp.array(dtype=float), wp.array2d(dtype=float), wp.array3d(dtype=float)
Points, Matrices, Winds = wp.array(dtype=wp.vec2), wp.array(dtype=wp.mat22), wp.array2d(dtype=wp.vec2)
Triples = wp.array2d(dtype=wp.vec3)


def _tracked(array, dtype=float):
    return wp.array(array, dtype=dtype, requires_grad=True)


def _zeros(count, shape, dtype=float):
    return [wp.zeros(shape, dtype=dtype, requires_grad=True) for _ in range(count)]


def _differentiated(forward, tracked):
    """`forward(loss)` adds to the loss."""
    [loss] = _zeros(1, 1)

    def both():
        loss.zero_()
        with wp.Tape() as tape:
            forward(loss)
        tape.backward(loss)
        gradients = [array.grad.numpy().copy() for array in tracked]
        tape.zero()
        return loss.numpy(), gradients

    return both


@wp.kernel
def add_errors(x: Line, target: Line, loss: Line):
    i = wp.tid()
    gap = x[i] - target[i]
    wp.atomic_add(loss, 0, gap * gap / float(x.shape[0]))


def _add_errors(x, target, loss):
    flat = x.view(float).flatten()
    wp.launch(add_errors, len(flat), [flat, target], [loss])


@wp.func
def _source(wind: wp.vec2, y: int, x: int, n: int):
    rows, columns = wp.floor(-wind[0]), wp.floor(-wind[1])
    return ((y + int(rows)) % n + n) % n, ((x + int(columns)) % n + n) % n, -wind[0] - rows, -wind[1] - columns


@wp.kernel
def advect(wind: Winds, old: wp.array2d(dtype=Any), out: wp.array2d(dtype=Any)):
    y, x = wp.tid()
    n = old.shape[0]
    top, left, a, b = _source(wind[y, x], y, x, n)
    upper = (1.0 - b) * old[top, left] + b * old[top, (left + 1) % n]
    lower = (1.0 - b) * old[(top + 1) % n, left] + b * old[(top + 1) % n, (left + 1) % n]
    out[y, x] = (1.0 - a) * upper + a * lower


@wp.kernel
def diverge(wind: Winds, outflow: Plane):
    y, x = wp.tid()
    n = wind.shape[0]
    outflow[y, x] = wind[(y + 1) % n, x][0] - wind[y, x][0] + wind[y, (x + 1) % n][1] - wind[y, x][1]


@wp.kernel
def relax(outflow: Plane, old: Plane, out: Plane):
    y, x = wp.tid()
    n = old.shape[0]
    around = old[(y + n - 1) % n, x] + old[(y + 1) % n, x] + old[y, (x + n - 1) % n] + old[y, (x + 1) % n]
    out[y, x] = (around - outflow[y, x]) / 4.0


@wp.kernel
def push(p: Plane, old: Winds, out: Winds):
    y, x = wp.tid()
    n = p.shape[0]
    out[y, x] = old[y, x] - wp.vec2(p[y, x] - p[(y + n - 1) % n, x], p[y, x] - p[y, (x + n - 1) % n])


def smoke(wind, start, target, steps):
    grid, target = start.shape, wp.array(target.ravel())
    winds = [_tracked(np.moveaxis(wind, 0, 2).copy(), wp.vec2), *_zeros(steps, grid, wp.vec2)]
    smokes, moved, outflows = [wp.array(start), *_zeros(steps, grid)], _zeros(steps, grid, wp.vec2), _zeros(steps, grid)
    pressures = [[wp.zeros(grid), *_zeros(SWEEPS, grid)] for _ in range(steps)]

    def forward(loss):
        for t, p in enumerate(pressures):
            wp.launch(advect, grid, [winds[t], winds[t]], [moved[t]])
            wp.launch(diverge, grid, [moved[t]], [outflows[t]])
            for k in range(SWEEPS):
                wp.launch(relax, grid, [outflows[t], p[k]], [p[k + 1]])
            wp.launch(push, grid, [p[-1], moved[t]], [winds[t + 1]])
            wp.launch(advect, grid, [winds[t + 1], smokes[t]], [smokes[t + 1]])
        _add_errors(smokes[-1], target, loss)

    both = _differentiated(forward, winds[:1])

    def by_axis():
        loss, [gradient] = both()
        return loss, [np.moveaxis(gradient, 2, 0)]

    return by_axis


@wp.kernel
def pull(rest: Line, ends: wp.array2d(dtype=int), x: Points, kicks: Points):
    s = wp.tid()
    gap = x[ends[s, 1]] - x[ends[s, 0]]
    kick = SPRING_DT * STIFFNESS * (1.0 - rest[s] / wp.length(gap)) * gap
    wp.atomic_add(kicks, ends[s, 0], kick)
    wp.atomic_sub(kicks, ends[s, 1], kick)


@wp.kernel
def drift(x: Points, v: Points, kicks: Points, new_x: Points, new_v: Points):
    i = wp.tid()
    velocity = DAMPING * (v[i] + kicks[i])
    new_v[i] = velocity
    new_x[i] = x[i] + SPRING_DT * velocity


def springs(rest, ends, start, target, steps):
    rest, ends, target, n = _tracked(rest), wp.array(ends), wp.array(target.ravel()), len(start)
    x = [wp.array(start, dtype=wp.vec2), *_zeros(steps, n, wp.vec2)]
    v, kicks = _zeros(steps + 1, n, wp.vec2), _zeros(steps, n, wp.vec2)

    def forward(loss):
        for t in range(steps):
            kicks[t].zero_()
            wp.launch(pull, len(rest), [rest, ends, x[t]], [kicks[t]])
            wp.launch(drift, n, [x[t], v[t], kicks[t]], [x[t + 1], v[t + 1]])
        _add_errors(x[-1], target, loss)

    return _differentiated(forward, [rest])


@wp.func
def _weights(f: float):
    return wp.vec3(0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5))


@wp.func
def _stencil(position: wp.vec2):
    scaled = position * float(CELLS)
    row, column = int(scaled[0] - 0.5), int(scaled[1] - 0.5)
    f = scaled - wp.vec2(float(row), float(column))
    return row, column, f, wp.outer(_weights(f[0]), _weights(f[1]))


@wp.kernel
def to_grid(x: Points, v: Points, affine: Matrices, strain: Matrices, new_strain: Matrices, grid: Triples):
    p = wp.tid()
    eye = wp.identity(2, float)
    row, column, f, weights = _stencil(x[p])
    out = (eye + MPM_DT * affine[p]) @ strain[p]
    new_strain[p] = out
    stress = MU * (out @ wp.transpose(out) - eye) + LAMBDA * wp.log(wp.determinant(out)) * eye
    spread = affine[p] - 4.0 * MPM_DT * float(CELLS * CELLS) * stress
    for i in range(3):
        for j in range(3):
            velocity = v[p] + spread @ (wp.vec2(float(i), float(j)) - f) / float(CELLS)
            wp.atomic_add(grid, row + i, column + j, weights[i, j] * wp.vec3(velocity[0], velocity[1], 1.0))


@wp.kernel
def on_grid(grid: Triples, velocities: Winds):
    i, j = wp.tid()
    if j >= FLOOR:
        cell = grid[i, j]
        velocities[i, j] = wp.vec2(cell[0], cell[1]) / (cell[2] + 1e-4) - wp.vec2(0.0, MPM_DT * GRAVITY)


@wp.kernel
def from_grid(velocities: Winds, x: Points, new_x: Points, v: Points, affine: Matrices):
    p = wp.tid()
    row, column, f, weights = _stencil(x[p])
    velocity, spread = wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            share = weights[i, j] * velocities[row + i, column + j]
            velocity += share
            spread += 4.0 * float(CELLS) * wp.outer(share, wp.vec2(float(i), float(j)) - f)
    v[p] = velocity
    affine[p] = spread
    new_x[p] = x[p] + MPM_DT * velocity


def mpm(velocity, start, target, steps):
    n, cells, target = len(start), (CELLS, CELLS), wp.array(target.ravel())
    x, v = ([_tracked(first, wp.vec2), *_zeros(steps, n, wp.vec2)] for first in (start, velocity))
    strain = [_tracked(np.tile(np.eye(2, dtype=np.float32), (n, 1, 1)), wp.mat22), *_zeros(steps, n, wp.mat22)]
    affine, grids, velocities = (
        _zeros(steps + 1, n, wp.mat22),
        _zeros(steps, cells, wp.vec3),
        _zeros(steps, cells, wp.vec2),
    )

    def forward(loss):
        for t in range(steps):
            grids[t].zero_()
            wp.launch(to_grid, n, [x[t], v[t], affine[t], strain[t]], [strain[t + 1], grids[t]])
            wp.launch(on_grid, cells, [grids[t]], [velocities[t]])
            wp.launch(from_grid, n, [velocities[t], x[t]], [x[t + 1], v[t + 1], affine[t + 1]])
        _add_errors(x[-1], target, loss)

    return _differentiated(forward, v[:1])


@wp.kernel
def paint(centres: Points, shapes: Matrices, colours: wp.array(dtype=wp.vec3), picture: Triples):
    i, row, column = wp.tid()
    centre = centres[i]
    y, x = int(centre[0]) - WINDOW // 2 + 1 + row, int(centre[1]) - WINDOW // 2 + 1 + column
    if y >= 0 and y < picture.shape[0] and x >= 0 and x < picture.shape[1]:
        inside = 1.0 - wp.length_sq(shapes[i] @ (wp.vec2(float(y), float(x)) - centre))
        if inside > 0.0:
            wp.atomic_add(picture, y, x, inside * inside * inside * colours[i])


def splats(centres, shapes, colours, target):
    tracked = [_tracked(centres, wp.vec2), _tracked(shapes, wp.mat22), _tracked(colours, wp.vec3)]
    [picture], target = _zeros(1, target.shape[:2], wp.vec3), wp.array(target.ravel())

    def forward(loss):
        picture.zero_()
        wp.launch(paint, (len(centres), WINDOW, WINDOW), tracked, [picture])
        _add_errors(picture, target, loss)

    return _differentiated(forward, tracked)


@wp.kernel
def scan_step(t: int, x: Cube, steps: Cube, a: Plane, b: Cube, c: Cube, old: Cube, out: Cube, y: Cube):
    """A launch for each time, since the gradient of a variable that a loop of unknown length carries is wrong."""
    batch, channel = wp.tid()
    step, total = steps[batch, t, channel], 0.0
    drive = step * x[batch, t, channel]
    for k in range(STATES):
        state = wp.exp(step * a[channel, k]) * old[batch, channel, k] + drive * b[batch, t, k]
        out[batch, channel, k] = state
        total += state * c[batch, t, k]
    y[batch, t, channel] = total


def scan(*inputs):
    tracked, (batch, time, channels) = [*map(_tracked, inputs)], inputs[0].shape
    states, [y], zeros = (
        _zeros(time + 1, (batch, channels, STATES)),
        _zeros(1, inputs[0].shape),
        wp.zeros(inputs[0].size),
    )

    def forward(loss):
        for t in range(time):
            wp.launch(scan_step, (batch, channels), [t, *tracked, states[t]], [states[t + 1], y])
        _add_errors(y, zeros, loss)

    return _differentiated(forward, tracked)
