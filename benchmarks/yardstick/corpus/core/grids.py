"""Stencils of partial differential equations, on 2-D and 3-D grids."""

import math

import numpy as np
from inputs import uniform, workload, zeros

import manycore as mc

GAMMA = 1.4


def _yee_magnetic_inputs():
    shape = (96, 112, 128)
    fields = [uniform(seed, shape, -1, 1) for seed in range(6)]
    return [*fields, uniform(7, shape, 0.2, 0.5)], {"grid": (95, 111, 127)}


@workload(_yee_magnetic_inputs)
def yee_magnetic(ex, ey, ez, hx, hy, hz, coeff):
    """FDTD: advances the magnetic field by the curl of the electric one."""
    i = mc.global_id(0)
    j = mc.global_id(1)
    k = mc.global_id(2)
    c = coeff[i, j, k]
    hx[i, j, k] -= c * (ez[i, j + 1, k] - ez[i, j, k] - ey[i, j, k + 1] + ey[i, j, k])
    hy[i, j, k] -= c * (ex[i, j, k + 1] - ex[i, j, k] - ez[i + 1, j, k] + ez[i, j, k])
    hz[i, j, k] -= c * (ey[i + 1, j, k] - ey[i, j, k] - ex[i, j + 1, k] + ex[i, j, k])


def _srad_coefficient_inputs():
    shape = (502, 458)
    outputs = [zeros(shape) for _ in range(5)]
    return [uniform(1, shape, 1.0, 2.7), *outputs, 0.05], {"grid": shape}


@workload(_srad_coefficient_inputs)
def srad_coefficient(image, north, south, west, east, coeff, q0sq):
    """Speckle-reducing anisotropic diffusion: one-sided derivatives and the diffusivity."""
    i = mc.global_id(0)
    j = mc.global_id(1)
    rows, cols = image.shape
    centre = image[i, j]
    dn = image[max(i - 1, 0), j] - centre
    ds = image[min(i + 1, rows - 1), j] - centre
    dw = image[i, max(j - 1, 0)] - centre
    de = image[i, min(j + 1, cols - 1)] - centre
    g2 = (dn * dn + ds * ds + dw * dw + de * de) / (centre * centre)
    lap = (dn + ds + dw + de) / centre
    qsq = (0.5 * g2 - 0.0625 * lap * lap) / (1 + 0.25 * lap) ** 2
    c = 1 / (1 + (qsq - q0sq) / (q0sq * (1 + q0sq)))
    north[i, j] = dn
    south[i, j] = ds
    west[i, j] = dw
    east[i, j] = de
    coeff[i, j] = min(max(c, 0.0), 1.0)


def _weno5(a, b, c, d, e):
    s0 = 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2
    s1 = 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2
    s2 = 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2
    w0 = 0.1 / (1e-6 + s0) ** 2
    w1 = 0.6 / (1e-6 + s1) ** 2
    w2 = 0.3 / (1e-6 + s2) ** 2
    blend = w0 * (2 * a - 7 * b + 11 * c) + w1 * (-b + 5 * c + 2 * d) + w2 * (2 * c + 5 * d - e)
    return blend / (6 * (w0 + w1 + w2))


def _weno_advection_inputs():
    shape = (256, 640)
    y, x = np.indices(shape)
    speed = np.sin(x * 0.02 + y * 0.05)
    q = uniform(1, shape, dtype=np.float64)
    return [q, speed, zeros(shape, np.float64), 0.4], {"grid": shape}


@workload(_weno_advection_inputs)
def weno_advection(q, speed, out, courant):
    """Upwind fifth-order WENO advection along periodic rows."""
    j = mc.global_id(0)
    i = mc.global_id(1)
    n = q.shape[1]
    m3 = q[j, (i + n - 3) % n]
    m2 = q[j, (i + n - 2) % n]
    m1 = q[j, (i + n - 1) % n]
    c = q[j, i]
    p1 = q[j, (i + 1) % n]
    p2 = q[j, (i + 2) % n]
    p3 = q[j, (i + 3) % n]
    u = speed[j, i]
    if u >= 0:
        slope = _weno5(m2, m1, c, p1, p2) - _weno5(m3, m2, m1, c, p1)
    else:
        slope = _weno5(p3, p2, p1, c, m1) - _weno5(p2, p1, c, m1, m2)
    out[j, i] = c - courant * u * slope


def _hll_flux_inputs():
    shape = (480, 641)
    rho = uniform(1, shape, 0.5, 2, np.float64)
    u = 2 * np.sin(np.arange(641) * 0.02) + uniform(2, shape, -0.3, 0.3, np.float64)
    v = uniform(3, shape, -1, 1, np.float64)
    energy = uniform(4, shape, 0.5, 2, np.float64) / (GAMMA - 1) + 0.5 * rho * (u * u + v * v)
    state = np.stack([rho, rho * u, rho * v, energy])
    return [state, zeros((4, 480, 640), np.float64)], {"grid": (480, 640)}


@workload(_hll_flux_inputs)
def hll_flux(state, flux):
    """The HLL Riemann flux of the Euler equations through each vertical face."""
    j = mc.global_id(0)
    i = mc.global_id(1)
    rl, rr = state[0, j, i], state[0, j, i + 1]
    ul, ur = state[1, j, i] / rl, state[1, j, i + 1] / rr
    vl, vr = state[2, j, i] / rl, state[2, j, i + 1] / rr
    el, er = state[3, j, i], state[3, j, i + 1]
    pl = (GAMMA - 1) * (el - 0.5 * rl * (ul * ul + vl * vl))
    pr = (GAMMA - 1) * (er - 0.5 * rr * (ur * ur + vr * vr))
    cl = math.sqrt(GAMMA * pl / rl)
    cr = math.sqrt(GAMMA * pr / rr)
    sl = min(ul - cl, ur - cr)
    sr = max(ul + cl, ur + cr)
    if sl >= 0:
        flux[0, j, i] = rl * ul
        flux[1, j, i] = rl * ul * ul + pl
        flux[2, j, i] = rl * ul * vl
        flux[3, j, i] = ul * (el + pl)
    elif sr <= 0:
        flux[0, j, i] = rr * ur
        flux[1, j, i] = rr * ur * ur + pr
        flux[2, j, i] = rr * ur * vr
        flux[3, j, i] = ur * (er + pr)
    else:
        scale = 1 / (sr - sl)
        both = sl * sr
        ml, mr = rl * ul, rr * ur
        flux[0, j, i] = scale * (sr * ml - sl * mr + both * (rr - rl))
        flux[1, j, i] = scale * (sr * (ml * ul + pl) - sl * (mr * ur + pr) + both * (mr - ml))
        flux[2, j, i] = scale * (sr * ml * vl - sl * mr * vr + both * (rr * vr - rl * vl))
        flux[3, j, i] = scale * (sr * ul * (el + pl) - sl * ur * (er + pr) + both * (er - el))
