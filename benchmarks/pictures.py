"""Images that several kernels take as input."""

import math

import numpy as np

from benchmarks.workloads import uniform, zeros


def pixels(n, levels):
    return [np.random.default_rng(1).integers(0, levels, (n, n), np.uint8), zeros(n, n, dtype=np.uint8)]


def photograph(n, *channels):
    """Slow changes of tone under a little noise."""
    rows, cols = np.indices((n, n), dtype=np.float32)
    tones = [np.sin(rows / (50 + 23 * c) + c) * np.cos(cols / (90 - 17 * c)) for c in range(math.prod(channels))]
    noise = uniform(1, (n, n, *channels), -12, 12)
    return (128 + 110 * np.stack(tones, -1).reshape(noise.shape) + noise).astype(np.uint8)
