"""Meshes, maps and graphs."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

EARTH_KM = 6371.0088


def _winding_numbers_inputs():
    n, rings, sectors = 1201, 10, 16
    theta, phi = np.meshgrid(np.linspace(0, 2 * np.pi, rings + 1), np.linspace(0, 2 * np.pi, sectors + 1))
    radius = 1 + 0.4 * np.cos(theta)
    vertices = np.stack((radius * np.cos(phi), radius * np.sin(phi), 0.4 * np.sin(theta)), axis=-1)
    index = np.arange(theta.size).reshape(theta.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.stack((a, b, c, a, c, d), axis=-1).reshape(-1, 3).astype(np.int32)
    points = uniform(51, (n, 3), -1, 1)
    return [points, vertices.reshape(-1, 3).astype(np.float32), faces, zeros(n)], {"grid": n}


@workload(_winding_numbers_inputs)
def winding_numbers(points: mc.Array[np.float32, (None, 3)], vertices: mc.Array[np.float32, (None, 3)], faces, out):
    """The generalised winding number of a triangle mesh about each point."""
    i = mc.global_id(0)
    p = points[i]
    angle = np.float32(0)
    for f in range(len(faces)):
        a = vertices[faces[f, 0]] - p
        b = vertices[faces[f, 1]] - p
        c = vertices[faces[f, 2]] - p
        la, lb, lc = np.linalg.norm(a), np.linalg.norm(b), np.linalg.norm(c)
        below = la * lb * lc + np.dot(a, b) * lc + np.dot(b, c) * la + np.dot(c, a) * lb
        angle += math.atan2(np.dot(a, np.cross(b, c)), below)
    out[i] = angle / (2 * math.pi)


def _haversine(lat1, lon1, lat2, lon2):
    rad = math.pi / 180.0
    a = math.sin((lat2 - lat1) * rad / 2) ** 2
    a += math.cos(lat1 * rad) * math.cos(lat2 * rad) * math.sin((lon2 - lon1) * rad / 2) ** 2
    return 2.0 * EARTH_KM * math.asin(math.sqrt(a))


def _nearest_depot_inputs():
    n, depots = 12007, 25
    lat, lon = uniform(52, n, 43, 54, np.float64), uniform(53, n, -2, 18, np.float64)
    sites = np.stack((uniform(54, depots, 43, 54, np.float64), uniform(55, depots, -2, 18, np.float64)), axis=1)
    return [lat, lon, sites, zeros(n, np.int32), zeros(n, np.float64)], {"grid": 1280}


@workload(_nearest_depot_inputs)
def nearest_depot(lat, lon, depots, choice, km):
    """Each customer's nearest depot along a great circle."""
    for i in range(mc.global_id(0), len(lat), mc.grid_size(0)):
        best, at = math.inf, -1
        for d in range(len(depots)):
            distance = _haversine(lat[i], lon[i], depots[d, 0], depots[d, 1])
            if distance < best:
                best, at = distance, d
        choice[i] = at
        km[i] = best


def _random_graph(seed, n, edges):
    rng = np.random.default_rng(seed)
    u, v = (n * rng.random(edges) ** 1.5).astype(np.int64), rng.integers(0, n, edges)
    keys = np.unique(np.concatenate((u * n + v, v * n + u))[np.tile(u != v, 2)])
    rows, columns = (keys // n).astype(np.int32), (keys % n).astype(np.int32)
    return np.searchsorted(rows, np.arange(n + 1)).astype(np.int32), rows, columns


def _dijkstra_heap_inputs():
    n = 30000
    starts, _, targets = _random_graph(56, n, 3 * n)
    heap = [zeros(len(targets) + 1, np.int32), zeros(len(targets) + 1, np.int32)]
    weights = integers(57, len(targets), 1, 1000)
    return [starts, targets, weights, 0, *heap, zeros(n, np.int32), zeros(n, np.int32)], {"grid": 1}


@workload(_dijkstra_heap_inputs)
def dijkstra_heap(starts, targets, weights, source, keys, nodes, distance, parent):
    """Shortest paths from one vertex, with a binary heap and lazy deletion."""
    for v in range(len(distance)):
        distance[v] = 1 << 30
        parent[v] = -1
    distance[source] = 0
    keys[0], nodes[0] = 0, source
    size = 1
    while size > 0:
        reached, u = keys[0], nodes[0]
        size -= 1
        hole = 0
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            if child + 1 < size and keys[child + 1] < keys[child]:
                child += 1
            if keys[child] >= keys[size]:
                break
            keys[hole], nodes[hole] = keys[child], nodes[child]
            hole = child
        keys[hole], nodes[hole] = keys[size], nodes[size]
        if reached > distance[u]:
            continue
        for e in range(starts[u], starts[u + 1]):
            v, through = targets[e], reached + weights[e]
            if through < distance[v]:
                distance[v], parent[v] = through, u
                hole = size
                size += 1
                while hole > 0 and keys[(hole - 1) // 2] > through:
                    above = (hole - 1) // 2
                    keys[hole], nodes[hole] = keys[above], nodes[above]
                    hole = above
                keys[hole], nodes[hole] = through, v


def _count_common(a, b):
    i = j = common = 0
    while i < len(a) and j < len(b):
        if a[i] < b[j]:
            i += 1
        elif a[i] > b[j]:
            j += 1
        else:
            common += 1
            i += 1
            j += 1
    return common


def _edge_jaccard_inputs():
    starts, rows, columns = _random_graph(58, 3000, 30000)
    return [starts, rows, columns, zeros(len(rows))], {"grid": len(rows)}


@workload(_edge_jaccard_inputs)
def edge_jaccard(starts, rows, columns, out):
    """The Jaccard similarity of the neighbourhoods at the two ends of each edge."""
    e = mc.global_id(0)
    u, v = rows[e], columns[e]
    first = columns[starts[u] : starts[u + 1]]
    second = columns[starts[v] : starts[v + 1]]
    common = _count_common(first, second)
    out[e] = np.float32(common) / np.float32(len(first) + len(second) - common)
