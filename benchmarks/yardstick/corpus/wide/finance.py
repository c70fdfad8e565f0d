"""Finance: yields, risk measures and back-tests."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _bond_yield_inputs():
    n = 20001
    terms = [uniform(1, n, 80, 115, np.float64), uniform(2, n, 1, 4, np.float64), integers(3, n, 2, 61)]
    return [*terms, zeros(n, np.float64)], {"grid": n}


@workload(_bond_yield_inputs)
def bond_yield(price, coupon, periods, out):
    """Each bond's yield to maturity, by Newton's method."""
    i = mc.global_id(0)
    rate = coupon[i] / price[i]
    for _ in range(30):
        v = 1 / (1 + rate)
        discount, value, slope = 1.0, 0.0, 0.0
        for t in range(1, periods[i] + 1):
            discount *= v
            cash = coupon[i] + (100 if t == periods[i] else 0)
            value += cash * discount
            slope -= t * cash * discount * v
        step = (value - price[i]) / slope
        rate -= step
        if abs(step) < 1e-10:
            break
    out[i] = 2 * rate


def _max_drawdown_inputs():
    n = 1500
    return [uniform(1, (n, 1259), -0.02, 0.021, np.float64), zeros(n, np.float64), zeros(n, np.int32)], {"grid": n}


@workload(_max_drawdown_inputs)
def max_drawdown(returns, depth, duration):
    """Each fund's deepest fall from a peak, and its longest spell below one."""
    f = mc.global_id(0)
    wealth, peak, worst = 1.0, 1.0, 0.0
    spell, longest = 0, 0
    for day in range(returns.shape[1]):
        wealth *= 1 + returns[f, day]
        if wealth >= peak:
            peak = wealth
            spell = 0
        else:
            spell += 1
            longest = max(longest, spell)
            worst = max(worst, 1 - wealth / peak)
    depth[f] = worst
    duration[f] = longest


def _garch_likelihood_inputs():
    alphas, betas = np.linspace(0.01, 0.15, 21), np.linspace(0.5, 0.84, 35)
    return [uniform(1, 750, -0.02, 0.02, np.float64), alphas, betas, 1.3e-4, zeros((21, 35), np.float64)], {
        "grid": (21, 35)
    }


@workload(_garch_likelihood_inputs)
def garch_likelihood(returns, alphas, betas, long_run, out):
    """The log-likelihood of a GARCH(1, 1) model over a grid of parameters."""
    i, j = mc.global_id(0), mc.global_id(1)
    alpha, beta = alphas[i], betas[j]
    omega = long_run * (1 - alpha - beta)
    variance, total = long_run, 0.0
    for t in range(len(returns)):
        square = returns[t] ** 2
        total += math.log(variance) + square / variance
        variance = omega + alpha * square + beta * variance
    out[i, j] = -0.5 * (total + len(returns) * 1.8378770664093453)


def _discount_cashflows_inputs():
    n = 300007
    curve = [np.geomspace(0.02, 40, 37).astype(np.float32), np.sort(uniform(1, 37, 0.01, 0.05))]
    return [*curve, uniform(2, n, 0.05, 39), uniform(3, n, 1e3, 1e5), zeros(n)], {"grid": 8192}


@workload(_discount_cashflows_inputs)
def discount_cashflows(tenors, rates, when, amount, value):
    """Present values from a piecewise linear zero curve, in a grid-stride loop."""
    for i in range(mc.global_id(0), len(when), mc.grid_size(0)):
        t = when[i]
        low, high = 0, len(tenors) - 1
        while high - low > 1:
            mid = (low + high) // 2
            if tenors[mid] <= t:
                low = mid
            else:
                high = mid
        w = (t - tenors[low]) / (tenors[high] - tenors[low])
        value[i] = amount[i] * math.exp(-t * (rates[low] + w * (rates[high] - rates[low])))
