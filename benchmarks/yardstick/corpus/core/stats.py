"""Statistics: Monte Carlo, special functions, and reductions along rows and columns."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _xorshift32(state):
    x = state ^ (state << 13)
    x ^= x >> 17
    return x ^ (x << 5)


def _unit_float(state):
    return (np.float32(state >> 9) + 0.5) / 8388608


def _heston_asian_inputs():
    n = 16384
    arguments = [integers(1, n, 1, 2**32, np.uint32), zeros(n), 64, 100.0, 98.0, 0.03, 1.5, 0.06, 0.2, -0.6]
    return arguments, {"grid": n}


@workload(_heston_asian_inputs, strays=0.001)
def heston_asian(seeds, payoff, steps, spot, strike, rate, kappa, theta, xi, rho):
    """An Asian call's payoff on one path of Heston's model, by Box-Muller and xorshift."""
    i = mc.global_id(0)
    state = seeds[i]
    dt = 1 / np.float32(steps)
    rest = math.sqrt(np.float32(1 - rho * rho))
    price = np.float32(spot)
    variance = np.float32(theta)
    total = np.float32(0)
    for step in range(steps):
        state = _xorshift32(state)
        radius = math.sqrt(-2 * math.log(_unit_float(state)))
        state = _xorshift32(state)
        angle = 2 * math.pi * _unit_float(state)
        z1 = radius * math.cos(angle)
        z2 = rho * z1 + rest * radius * math.sin(angle)
        v = max(variance, 0.0)
        shock = math.sqrt(v * dt)
        price *= math.exp((rate - 0.5 * v) * dt + shock * z1)
        variance += kappa * (theta - v) * dt + xi * shock * z2
        total += price
    payoff[i] = math.exp(-np.float32(rate)) * max(total / steps - strike, 0.0)


def _bootstrap_slopes_inputs():
    n = 4000
    x = uniform(1, 1500, -1, 1)
    return [x, 0.7 * x + uniform(2, 1500, -1, 1), zeros(n), 12345], {"grid": n}


@workload(_bootstrap_slopes_inputs)
def bootstrap_slopes(x, y, slopes, seed):
    """A regression's slope on one resample to each item, drawn with a 64-bit LCG."""
    b = mc.global_id(0)
    n = len(x)
    state = np.uint64(seed + b) * np.uint64(0x9E3779B97F4A7C15)
    sx = sy = sxx = sxy = np.float32(0)
    for draw in range(n):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        k = int(state >> np.uint64(33)) % n
        sx += x[k]
        sy += y[k]
        sxx += x[k] * x[k]
        sxy += x[k] * y[k]
    slopes[b] = (n * sxy - sx * sy) / (n * sxx - sx * sx)


def _lomb_scargle_inputs():
    n = 3000
    t = np.sort(uniform(1, 400, 0, 100, np.float64))
    y = np.sin(2.3 * t) + uniform(2, 400, -1, 1, np.float64)
    return [t, y - y.mean(), np.linspace(0.05, 10, n), zeros(n, np.float64)], {"grid": n}


@workload(_lomb_scargle_inputs)
def lomb_scargle(t, y, frequencies, power):
    """The periodogram of an unevenly sampled signal."""
    f = mc.global_id(0)
    omega = frequencies[f]
    yc = ys = cc = ss = cs = np.float64(0)
    for k in range(len(t)):
        c = math.cos(omega * t[k])
        s = math.sin(omega * t[k])
        yc += y[k] * c
        ys += y[k] * s
        cc += c * c
        ss += s * s
        cs += c * s
    shift = 0.5 * math.atan2(2 * cs, cc - ss)
    ct, st = math.cos(shift), math.sin(shift)
    even = (ct * yc + st * ys) ** 2 / (ct * ct * cc + 2 * ct * st * cs + st * st * ss)
    odd = (ct * ys - st * yc) ** 2 / (ct * ct * ss - 2 * ct * st * cs + st * st * cc)
    power[f] = 0.5 * (even + odd)


def _mann_kendall_inputs():
    n, length = 5000, 120
    series = uniform(1, (n, length), -1, 1) + uniform(2, (n, 1), -1, 1) * np.linspace(0, 1, length, dtype=np.float32)
    return [series, zeros(n)], {"grid": n}


@workload(_mann_kendall_inputs)
def mann_kendall(series, z):
    """The Mann-Kendall test for a trend in each row, from the signs of all its pairs."""
    r = mc.global_id(0)
    n = series.shape[1]
    s = 0
    for i in range(n - 1):
        for j in range(i + 1, n):
            if series[r, j] > series[r, i]:
                s += 1
            elif series[r, j] < series[r, i]:
                s -= 1
    deviation = math.sqrt(np.float32(n * (n - 1) * (2 * n + 5)) / 18)
    if s > 0:
        z[r] = np.float32(s - 1) / deviation
    elif s < 0:
        z[r] = np.float32(s + 1) / deviation
    else:
        z[r] = 0
