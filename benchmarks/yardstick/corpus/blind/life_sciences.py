"""Neurons, sequences, family trees and molecules."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _linoid(x, k):
    if abs(x) < 1e-4:
        return k
    return -x / math.expm1(-x / k)


def _relax(gate, opening, closing, dt):
    rate = opening + closing
    steady = opening / rate
    return steady + (gate - steady) * math.exp(-dt * rate)


def _hodgkin_huxley_inputs():
    n = 250
    return [np.linspace(0.0, 25.0, n), 0.04, 900, zeros(n, np.float64), zeros(n, np.int32)], {"grid": n}


@workload(_hodgkin_huxley_inputs)
def hodgkin_huxley(current, dt, steps, voltage, spikes):
    """The spikes that a squid axon fires at each injected current, by the Rush-Larsen method."""
    i = mc.global_id(0)
    v, m, h, n = -65.0, 0.053, 0.596, 0.318
    fired = 0
    for _ in range(steps):
        m = _relax(m, 0.1 * _linoid(v + 40.0, 10.0), 4.0 * math.exp(-(v + 65.0) / 18.0), dt)
        h = _relax(h, 0.07 * math.exp(-(v + 65.0) / 20.0), 1.0 / (1.0 + math.exp(-(v + 35.0) / 10.0)), dt)
        n = _relax(n, 0.01 * _linoid(v + 55.0, 10.0), 0.125 * math.exp(-(v + 65.0) / 80.0), dt)
        ionic = 120.0 * m**3 * h * (v - 50.0) + 36.0 * n**4 * (v + 77.0) + 0.3 * (v + 54.4)
        following = v + dt * (current[i] - ionic)
        if v < 0.0 <= following:
            fired += 1
        v = following
    voltage[i] = v
    spikes[i] = fired


TAXA = 16


def _felsenstein_pruning_inputs():
    sites = 20000
    rng = np.random.default_rng(11)
    roots, children = list(range(TAXA)), []
    for node in range(TAXA, 2 * TAXA - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    stay = np.exp(-4 / 3 * rng.uniform(0.02, 0.5, 2 * TAXA - 1))[:, None, None]
    transition = stay * np.eye(4) + (1 - stay) / 4
    bases = integers(12, (TAXA, sites), 0, 5, np.uint8)
    frequencies = np.array([0.3, 0.2, 0.2, 0.3])
    return [bases, np.array(children, np.int32), transition, frequencies, zeros(sites, np.float64)], {"grid": sites}


@workload(_felsenstein_pruning_inputs)
def felsenstein_pruning(bases, children, transition: mc.Array[np.float64, (None, 4, 4)], frequencies, out):
    """The log-likelihood of each alignment column on a tree, where base 4 is a gap."""
    site = mc.global_id(0)
    partial = mc.local((31, 4), np.float64)
    for leaf in range(TAXA):
        base = bases[leaf, site]
        for state in range(4):
            partial[leaf, state] = 1.0 if base == state or base == 4 else 0.0
    log_scale = 0.0
    for k in range(TAXA - 1):
        left, right = children[k, 0], children[k, 1]
        joined = (transition[left] @ partial[left, :4]) * (transition[right] @ partial[right, :4])
        largest = joined.max()
        partial[TAXA + k] = joined / largest
        log_scale += math.log(largest)
    out[site] = log_scale + math.log(np.dot(frequencies[:4], partial[2 * TAXA - 2, :4]))


def _ewald_reciprocal_inputs():
    atoms, box = 3000, 31.0
    indices = np.indices((4, 9, 9)).reshape(3, -1).T + np.array((1, -4, -4))
    waves = np.ascontiguousarray(indices * (2 * np.pi / box), np.float32)
    args = [uniform(13, (atoms, 3), 0, box), uniform(14, atoms, -1, 1), waves, 0.35, zeros(len(waves))]
    return args, {"grid": len(waves) * 64, "group": 64}


@workload(_ewald_reciprocal_inputs)
def ewald_reciprocal(pos, charge, waves, alpha, energy):
    """Each wave vector's share of the Ewald energy, with a group summing its structure factor."""
    k = mc.group_id(0)
    kx, ky, kz = waves[k, 0], waves[k, 1], waves[k, 2]
    real = imag = np.float32(0)
    for a in range(mc.local_id(0), len(charge), mc.group_size(0)):
        phase = kx * pos[a, 0] + ky * pos[a, 1] + kz * pos[a, 2]
        real += charge[a] * math.cos(phase)
        imag += charge[a] * math.sin(phase)
    real = mc.group_sum(real)
    imag = mc.group_sum(imag)
    if mc.local_id(0) == 0:
        k2 = kx * kx + ky * ky + kz * kz
        energy[k] = math.exp(-k2 / (4.0 * alpha * alpha)) / k2 * (real * real + imag * imag)


def _neighbour_joining_inputs():
    n = 300
    traits = uniform(15, (n, 12), 0, 1, np.float64)
    distance = np.linalg.norm(traits[:, None] - traits[None], axis=2)
    scratch = [zeros((n, n), np.float64), zeros(n, np.float64), zeros(n, np.int32)]
    return [distance, *scratch, zeros((n - 4, 2), np.int32), zeros((n - 4, 2), np.float64)], {"grid": 1}


@workload(_neighbour_joining_inputs)
def neighbour_joining(distance, d, totals, label, joins, lengths):
    """Saitou and Nei's tree from a distance matrix, down to its last four clusters."""
    n = len(distance)
    for i in range(n):
        label[i] = i
        for j in range(n):
            d[i, j] = distance[i, j]
    for step in range(len(joins)):
        live = n - step
        for i in range(live):
            total = 0.0
            for j in range(live):
                total += d[i, j]
            totals[i] = total / (live - 2)
        best, a, b = math.inf, 0, 1
        for j in range(1, live):
            for i in range(j):
                q = d[j, i] - totals[i] - totals[j]
                if q < best:
                    best, a, b = q, i, j
        gap = d[a, b]
        joins[step, 0], joins[step, 1] = label[a], label[b]
        lengths[step, 0] = 0.5 * (gap + totals[a] - totals[b])
        lengths[step, 1] = gap - lengths[step, 0]
        for k in range(live):
            if k != a and k != b:
                d[a, k] = d[k, a] = 0.5 * (d[a, k] + d[b, k] - gap)
        for k in range(live - 1):
            d[b, k] = d[k, b] = d[live - 1, k]
        d[b, b] = 0.0
        label[a] = n + step
        label[b] = label[live - 1]


def _tanimoto_screen_inputs():
    n, queries, words = 20000, 16, 16

    def fingerprints(seed, count):
        bits = np.random.default_rng(seed).random((count, words * 64)) < 0.15
        return np.packbits(bits, axis=1).view(np.uint64)

    return [fingerprints(16, n), fingerprints(17, queries), zeros(n), zeros(n, np.int32)], {"grid": 2048}


@workload(_tanimoto_screen_inputs)
def tanimoto_screen(library, actives, similarity, nearest):
    """The known active that each library compound most resembles, by its 1024-bit fingerprint."""
    for m in range(mc.global_id(0), library.shape[0], mc.grid_size(0)):
        best_both, best_either, best = 0, 1, -1
        for q in range(actives.shape[0]):
            both = either = 0
            for w in range(library.shape[1]):
                both += int((library[m, w] & actives[q, w]).bit_count())
                either += int((library[m, w] | actives[q, w]).bit_count())
            if both * best_either > best_both * either:
                best_both, best_either, best = both, either, q
        similarity[m] = np.float32(best_both) / np.float32(best_either)
        nearest[m] = best
