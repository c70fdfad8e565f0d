"""Graph analytics: ranks, shortest paths, cores and components."""

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _random_graph(seed, n, most):
    offsets = np.concatenate([[0], np.cumsum(1 + (most * uniform(seed, n) ** 3).astype(np.int32))])
    return offsets.astype(np.int32), integers(seed + 1, offsets[-1], 0, n)


def _pagerank_pull_inputs():
    n = 100003
    offsets, sources = _random_graph(1, n, 40)
    degree = np.bincount(sources, minlength=n).astype(np.int32)
    return [offsets, sources, degree, uniform(3, n, 0, 2, np.float64), 0.85, zeros(n, np.float64)], {"grid": n}


@workload(_pagerank_pull_inputs)
def pagerank_pull(offsets, sources, out_degree, rank, damping, updated):
    """One PageRank iteration over incoming edges, with ranks that average 1."""
    v = mc.global_id(0)
    total = 0.0
    for e in range(offsets[v], offsets[v + 1]):
        u = sources[e]
        total += rank[u] / out_degree[u]
    updated[v] = 1 - damping + damping * total


UNREACHED = 1 << 30


def _relax_edges_inputs():
    n, m = 120000, 900001
    distance = np.where(uniform(1, n) < 0.6, integers(2, n, 0, 900), UNREACHED).astype(np.int32)
    edges = [np.sort(integers(3, m, 0, n)), integers(4, m, 0, n), integers(5, m, 1, 200, np.uint8)]
    return [*edges, distance, distance.copy()], {"grid": 16384}


@workload(_relax_edges_inputs)
def relax_edges(tails, heads, weights, distance, updated):
    """A Bellman-Ford round over an edge list, in a grid-stride loop."""
    e = mc.global_id(0)
    while e < len(tails):
        start = distance[tails[e]]
        if start != UNREACHED:
            candidate = start + weights[e]
            if candidate < distance[heads[e]]:
                mc.atomic_min(updated, heads[e], candidate)
        e += mc.grid_size(0)


def _core_number_step_inputs():
    n = 60001
    offsets, neighbours = _random_graph(5, n, 60)
    return [offsets, neighbours, np.diff(offsets), zeros(n, np.int32), zeros(1, np.int32)], {"grid": n}


@workload(_core_number_step_inputs)
def core_number_step(offsets, neighbours, core, updated, changed):
    """Lowers each vertex's core estimate, at most 63, to the h-index of its neighbours'."""
    v = mc.global_id(0)
    counts = mc.local(64, np.int32)
    h = min(int(core[v]), 63)
    for e in range(offsets[v], offsets[v + 1]):
        counts[min(core[neighbours[e]], h)] += 1
    at_least = counts[h]
    while at_least < h:
        h -= 1
        at_least += counts[h]
    updated[v] = h
    if h != core[v]:
        mc.atomic_add(changed, 0, 1)


def _find_roots_inputs():
    n = 200001
    parent = np.maximum(np.arange(n) - integers(1, n, 1, 3000), 0)
    parent = np.where(uniform(2, n) < 0.12, np.arange(n), parent).astype(np.int32)
    return [parent, zeros(n, np.int32), zeros(n, np.int32)], {"grid": n}


@workload(_find_roots_inputs)
def find_roots(parent, label, sizes):
    """Follows a union-find forest to its roots, and counts each component's vertices."""
    v = mc.global_id(0)
    root = parent[v]
    while parent[root] != root:
        root = parent[root]
    label[v] = root
    mc.atomic_add(sizes, root, 1)
