"""Kernels whose helpers loop over slices of arrays."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _dot(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def _cosine_similarities_inputs():
    return [uniform(1, (101, 100), -1, 1), uniform(2, (403, 100), -1, 1), 75, zeros((101, 403))], {"grid": (101, 403)}


@workload(_cosine_similarities_inputs)
def cosine_similarities(queries, documents, n, out):
    """The cosines between embeddings that are cut to their first n dimensions."""
    i, j = mc.global_id(0), mc.global_id(1)
    a, b = queries[i, :n], documents[j, :n]
    out[i, j] = _dot(a, b) / math.sqrt(_dot(a, a) * _dot(b, b))


def _forward_substitution_inputs():
    n, m = 151, 401
    lower = np.tril(uniform(1, (n, n), -0.1, 0.1, np.float64)) + np.eye(n)
    return [lower, uniform(2, (m, n), -1, 1, np.float64), zeros((m, n), np.float64)], {"grid": m}


@workload(_forward_substitution_inputs)
def forward_substitution(lower, b, x):
    """Solves one triangular system for many right-hand sides."""
    r = mc.global_id(0)
    for i in range(len(lower)):
        x[r, i] = (b[r, i] - _dot(lower[i, :i], x[r, :i])) / lower[i, i]


def _levenshtein(a, b):
    row = mc.local(33, np.int32)
    for j in range(len(b) + 1):
        row[j] = j
    for i in range(len(a)):
        diagonal = row[0]
        row[0] = i + 1
        for j in range(len(b)):
            cost = diagonal + (1 if a[i] != b[j] else 0)
            diagonal = row[j + 1]
            row[j + 1] = min(cost, diagonal + 1, row[j] + 1)
    return row[len(b)]


def _spelling_distances_inputs():
    n = 20011
    words = [integers(1, (n, 24), 97, 110, np.uint8), integers(2, n, 3, 25)]
    return [*words, integers(3, 11, 97, 110, np.uint8), zeros(n, np.int32)], {"grid": n}


@workload(_spelling_distances_inputs)
def spelling_distances(words, lengths, query, out):
    """The edit distance from a query, of up to 32 letters, to each word of a dictionary."""
    i = mc.global_id(0)
    out[i] = _levenshtein(words[i, : lengths[i]], query)


def _clenshaw(coefficients, x):
    b1, b2 = 0.0, 0.0
    for k in range(len(coefficients) - 1, 0, -1):
        b1, b2 = coefficients[k] + 2 * x * b1 - b2, b1
    return coefficients[0] + x * b1 - b2


def _chebyshev_ephemeris_inputs():
    n = 70001
    table = uniform(1, (400, 3, 18), -1, 1, np.float64) * 0.5 ** np.arange(18)
    return [table, 13, np.sort(uniform(2, n, 0, 399.9, np.float64)), zeros((n, 3), np.float64)], {"grid": n}


@workload(_chebyshev_ephemeris_inputs)
def chebyshev_ephemeris(table, terms, times, position):
    """A planet's position at each time, from the Chebyshev series of that interval."""
    i = mc.global_id(0)
    interval = int(times[i])
    for axis in range(3):
        position[i, axis] = _clenshaw(table[interval, axis, :terms], 2 * (times[i] - interval) - 1)


def _adler32(data):
    a, b = 1, 0
    for byte in data:
        a = (a + int(byte)) % 65521
        b = (b + a) % 65521
    return (b << 16) | a


def _record_checksums_inputs():
    n = 5003
    offsets = np.concatenate([[0], np.cumsum(integers(1, n, 20, 400))]).astype(np.int32)
    return [integers(2, offsets[-1], 0, 256, np.uint8), offsets, zeros(n, np.uint32)], {"grid": n}


@workload(_record_checksums_inputs)
def record_checksums(data, offsets, out):
    """The Adler-32 checksum of each record in a buffer."""
    i = mc.global_id(0)
    out[i] = _adler32(data[offsets[i] : offsets[i + 1]])
