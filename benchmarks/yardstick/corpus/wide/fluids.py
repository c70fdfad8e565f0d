"""Fluids and weather: turbulence, condensation, vortices and drainage."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _smagorinsky_viscosity_inputs():
    shape = (66, 83, 101)
    return [*(uniform(s, shape, -1, 1) for s in (1, 2, 3)), np.float32(0.1), zeros(shape)], {"grid": (64, 81, 99)}


@workload(_smagorinsky_viscosity_inputs)
def smagorinsky_viscosity(u, v, w, h, nu):
    """The eddy viscosity of each interior cell, from its rate of strain."""
    k, j, i = mc.global_id(0) + 1, mc.global_id(1) + 1, mc.global_id(2) + 1
    r = 0.5 / h
    xx = r * (u[k, j, i + 1] - u[k, j, i - 1])
    yy = r * (v[k, j + 1, i] - v[k, j - 1, i])
    zz = r * (w[k + 1, j, i] - w[k - 1, j, i])
    xy = r * (u[k, j + 1, i] - u[k, j - 1, i] + v[k, j, i + 1] - v[k, j, i - 1])
    xz = r * (u[k + 1, j, i] - u[k - 1, j, i] + w[k, j, i + 1] - w[k, j, i - 1])
    yz = r * (v[k + 1, j, i] - v[k - 1, j, i] + w[k, j + 1, i] - w[k, j - 1, i])
    nu[k, j, i] = (0.17 * h) ** 2 * math.sqrt(2 * (xx**2 + yy**2 + zz**2) + xy**2 + xz**2 + yz**2)


def _saturation_adjust_inputs():
    shape = (30, 45, 91)
    fields = [uniform(s, shape, a, b, np.float64) for s, a, b in ((1, 265, 300), (2, 0, 0.02), (3, -0.002, 0.001))]
    return [np.linspace(1e5, 5e4, 30), fields[0], fields[1], np.maximum(fields[2], 0)], {"grid": shape}


def _saturation_ratio(t, p):
    e = 611.2 * math.exp(17.67 * (t - 273.15) / (t - 29.65))
    return 0.622 * e / (p - e)


@workload(_saturation_adjust_inputs)
def saturation_adjust(pressure, temperature, vapour, cloud):
    """Condenses or evaporates water in place until each cell is in equilibrium."""
    k, j, i = mc.global_id(0), mc.global_id(1), mc.global_id(2)
    t, q, c = temperature[k, j, i], vapour[k, j, i], cloud[k, j, i]
    if c == 0 and q <= _saturation_ratio(t, pressure[k]):
        return
    for _ in range(3):
        limit = _saturation_ratio(t, pressure[k])
        change = max((q - limit) / (1 + 1.35e7 * limit / (t * t)), -c)
        t, q, c = t + 2490 * change, q - change, c + change
    temperature[k, j, i], vapour[k, j, i], cloud[k, j, i] = t, q, c


def _vortex_panels_inputs():
    n, angle = 3001, np.linspace(0, 2 * np.pi, 61)
    body = [np.cos(angle), 0.2 * np.sin(angle), uniform(1, 60, -1, 1, np.float64)]
    return [*body, uniform(2, (n, 2), -2, 2, np.float64), zeros((n, 2), np.float64)], {"grid": n}


@workload(_vortex_panels_inputs)
def vortex_panels(xs, ys, strength, points, velocity):
    """The velocity that straight panels of constant vorticity add to a free stream."""
    i = mc.global_id(0)
    u, v = 1.0, 0.0
    for p in range(len(strength)):
        dx, dy = xs[p + 1] - xs[p], ys[p + 1] - ys[p]
        length = math.sqrt(dx * dx + dy * dy)
        c, s = dx / length, dy / length
        rx, ry = points[i, 0] - xs[p], points[i, 1] - ys[p]
        x, y = rx * c + ry * s, ry * c - rx * s
        along = math.atan2(y * length, x * (x - length) + y * y)
        across = 0.5 * math.log(((x - length) ** 2 + y * y) / (x * x + y * y))
        u += strength[p] * (along * c - across * s) / (2 * math.pi)
        v += strength[p] * (along * s + across * c) / (2 * math.pi)
    velocity[i, 0] = u
    velocity[i, 1] = v


def _drainage_direction_inputs():
    shape = (501, 613)
    return [integers(1, shape, 200, 900, np.int16), zeros(shape, np.int8)], {"grid": shape}


@workload(_drainage_direction_inputs)
def drainage_direction(height, direction):
    """The neighbour to which each cell of a terrain drains most steeply, or -1 in a pit."""
    y, x = mc.global_id(0), mc.global_id(1)
    rows, cols = height.shape
    steepest, best = np.float32(0), -1
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if y + dy < 0 or y + dy >= rows or x + dx < 0 or x + dx >= cols:
                continue
            drop = np.float32(height[y, x] - height[y + dy, x + dx])
            if dy != 0 and dx != 0:
                drop *= 0.70710678
            if drop > steepest:
                steepest, best = drop, 3 * (dy + 1) + dx + 1
    direction[y, x] = best
