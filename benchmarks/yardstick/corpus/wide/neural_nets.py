"""Neural networks: pooling, state-space layers and routing."""

import math

import numpy as np
from inputs import uniform, workload, zeros

import manycore as mc


def _max_pool_indices_inputs():
    shape = (96, 56, 56)
    return [uniform(1, (96, 111, 111), -1, 1), zeros(shape), zeros(shape, np.int32)], {"grid": 32768}


@workload(_max_pool_indices_inputs)
def max_pool_indices(x, out, where):
    """3x3 max pooling with stride 2 and padding 1, in a grid-stride loop over flat indices."""
    _, rows, cols = out.shape
    for n in range(mc.global_id(0), out.size, mc.grid_size(0)):
        c, i, j = n // (rows * cols), n // cols % rows, n % cols
        best, index = np.float32(-math.inf), 0
        for p in range(max(2 * i - 1, 0), min(2 * i + 2, x.shape[1])):
            for q in range(max(2 * j - 1, 0), min(2 * j + 2, x.shape[2])):
                if x[c, p, q] > best:
                    best, index = x[c, p, q], p * x.shape[2] + q
        out[c, i, j] = best
        where[c, i, j] = index


def _selective_scan_inputs():
    shape = (2, 101, 192)
    state = [uniform(3, (192, 16), -4, -0.2), uniform(4, (2, 101, 16), -1, 1), uniform(5, (2, 101, 16), -1, 1)]
    return [uniform(1, shape, -1, 1), uniform(2, shape, -3, 0), *state, zeros(shape)], {"grid": (2, 192)}


@workload(_selective_scan_inputs)
def selective_scan(x, delta, a, b, c, out):
    """A state-space layer whose step depends on its input, with sixteen states a channel."""
    n, d = mc.global_id(0), mc.global_id(1)
    state = mc.local(16, np.float32)
    for t in range(x.shape[1]):
        step = math.log(1 + math.exp(delta[n, t, d]))
        y = np.float32(0)
        for s in range(16):
            state[s] = math.exp(step * a[d, s]) * state[s] + step * b[n, t, s] * x[n, t, d]
            y += c[n, t, s] * state[s]
        out[n, t, d] = y


TOP = 4


def _route_to_experts_inputs():
    n = 12289
    return [uniform(1, (n, 60), -4, 4), zeros((n, TOP), np.int16), zeros((n, TOP)), zeros(60, np.int32)], {"grid": n}


@workload(_route_to_experts_inputs)
def route_to_experts(logits, chosen, gates, load):
    """Each token's best experts, their softmax weights, and the load on each expert."""
    t = mc.global_id(0)
    scores = mc.local(TOP, np.float32)
    experts = mc.local(TOP, np.int32)
    for e in range(logits.shape[1]):
        k = min(e, TOP)
        while k > 0 and scores[k - 1] < logits[t, e]:
            if k < TOP:
                scores[k], experts[k] = scores[k - 1], experts[k - 1]
            k -= 1
        if k < TOP:
            scores[k], experts[k] = logits[t, e], e
    total = np.float32(0)
    for k in range(TOP):
        total += math.exp(scores[k] - scores[0])
    for k in range(TOP):
        chosen[t, k] = experts[k]
        gates[t, k] = math.exp(scores[k] - scores[0]) / total
        mc.atomic_add(load, experts[k], 1)
