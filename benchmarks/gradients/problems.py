"""The five programs' inputs and constants. Each program has a loss, and its gradient for the first few inputs.

Every side has a function of each program's name, which takes these inputs and returns a call that gives the loss and
the gradients.
"""

import numpy as np

SWEEPS = 6  # of the smoke's pressure solver
STIFFNESS, SPRING_DT, DAMPING = 400.0, 0.01, 0.99
CELLS, MPM_DT, GRAVITY, FLOOR = 64, 2e-4, 10.0, 3  # FLOOR is the first row of cells that is free to fall
MU, LAMBDA = 400.0, 400.0  # of a neo-Hookean solid of density 1
WINDOW = 24  # holds any one ellipse
STATES = 16


def _uniform(seed, shape, low, high):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def smoke(small):
    """The gallery's: the wind, the smoke, its target and the steps."""
    n = 16 if small else 128
    y, x = np.mgrid[:n, :n].astype(np.float32) * np.float32(2 * np.pi / n)
    wind = np.stack([0.6 + 0.3 * np.sin(2 * x + y), 0.3 * np.cos(y - x) - 0.5])
    return wind, np.sin(3 * x) ** 2, np.cos(2 * y + x) ** 2, 3 if small else 30


def springs(small):
    """A sheet of unit masses: the rest lengths, the ends of each spring, the positions, their targets and the steps."""
    n = 6 if small else 64
    number = np.arange(n * n, dtype=np.int32).reshape(n, n)
    pairs = [(number[1:], number[:-1]), (number[:, 1:], number[:, :-1]), (number[1:, 1:], number[:-1, :-1])]
    ends = np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in pairs])
    x = np.indices((n, n), np.float32).reshape(2, -1).T.copy()
    rest = np.linalg.norm(x[ends[:, 0]] - x[ends[:, 1]], axis=1) * _uniform(1, len(ends), 0.9, 1.1)
    return rest, ends, x, x + _uniform(2, x.shape, -0.1, 0.1), 5 if small else 200


def mpm(small):
    """An elastic block that hits the floor: the velocities, the positions, their targets and the steps."""
    n = 64 if small else 8192
    x = _uniform(1, (n, 2), (0.25, 0.04), (0.75, 0.5))
    return np.float32((0.5, -1)) + 0.5 * np.sin(9 * x[:, ::-1]), x, x + np.float32(0.01), 3 if small else 50


def splats(small):
    """The gallery's: the centres, the shapes, the colours and the target picture."""
    count, size = (8, (30, 40)) if small else (1200, (240, 320))
    shapes = np.float32(0.098) * np.eye(2, dtype=np.float32) + _uniform(2, (count, 2, 2), -0.005, 0.005)
    return _uniform(1, (count, 2), 0, size), shapes, _uniform(3, (count, 3), 0, 0.3), _uniform(4, (*size, 3), 0, 1)


def scan(small):
    """Mamba's selective scan: x and the step sizes (batch, time, channel), A (channel, state), and B and C."""
    batch, time, channels = (2, 9, 5) if small else (4, 512, 128)
    x, steps = _uniform(1, (batch, time, channels), -1, 1), _uniform(2, (batch, time, channels), 0.01, 0.1)
    b, c = (_uniform(seed, (batch, time, STATES), -1, 1) for seed in (4, 5))
    return x, steps, _uniform(3, (channels, STATES), -4, -0.5), b, c


PROGRAMS = {program.__name__: program for program in (smoke, springs, mpm, splats, scan)}
