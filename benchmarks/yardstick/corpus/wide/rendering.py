"""Rendering: procedural textures, rasterising and tone mapping."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _cellular_noise_inputs():
    shape = (301, 403)
    return [np.float32(0.043), zeros(shape)], {"grid": shape}


def _cell_hash(x, y):
    h = np.uint32(x) * np.uint32(374761393) + np.uint32(y) * np.uint32(668265263)
    h = (h ^ (h >> 13)) * np.uint32(1274126177)
    return h ^ (h >> 16)


@workload(_cellular_noise_inputs)
def cellular_noise(frequency, out):
    """Worley noise: the gap between the distances to the two nearest feature points."""
    row, col = mc.global_id(0), mc.global_id(1)
    x, y = col * frequency + 1, row * frequency + 1
    first = second = np.float32(100)
    for cy in range(int(y) - 1, int(y) + 2):
        for cx in range(int(x) - 1, int(x) + 2):
            h = _cell_hash(cx, cy)
            d = (cx + np.float32(h & 65535) / 65536 - x) ** 2 + (cy + np.float32(h >> 16) / 65536 - y) ** 2
            if d < first:
                first, second = d, first
            elif d < second:
                second = d
    out[row, col] = math.sqrt(second) - math.sqrt(first)


def _rasterise_depth_inputs():
    n = 12001
    corners = integers(1, (n, 1, 2), 0, 600) + integers(2, (n, 3, 2), -12, 13)
    return [corners, integers(3, (n, 3), 0, 65536), np.full((577, 601), 65536, np.int32)], {"grid": n}


def _edge_function(ax, ay, bx, by, x, y):
    return (bx - ax) * (y - ay) - (by - ay) * (x - ax)


@workload(_rasterise_depth_inputs)
def rasterise_depth(corners, z, depth):
    """Draws front-facing triangles into an integer depth buffer."""
    t = mc.global_id(0)
    ax, ay, bx, by = corners[t, 0, 0], corners[t, 0, 1], corners[t, 1, 0], corners[t, 1, 1]
    cx, cy = corners[t, 2, 0], corners[t, 2, 1]
    area = _edge_function(ax, ay, bx, by, cx, cy)
    if area <= 0:
        return
    for y in range(max(min(ay, by, cy), 0), min(max(ay, by, cy) + 1, depth.shape[0])):
        for x in range(max(min(ax, bx, cx), 0), min(max(ax, bx, cx) + 1, depth.shape[1])):
            u = _edge_function(bx, by, cx, cy, x, y)
            v = _edge_function(cx, cy, ax, ay, x, y)
            w = area - u - v
            if u >= 0 and v >= 0 and w >= 0:
                mc.atomic_min(depth, (y, x), (u * z[t, 0] + v * z[t, 1] + w * z[t, 2]) // area)


def _filmic_tone_map_inputs():
    shape = (360, 641)
    return [uniform(1, (*shape, 3)) ** 3 * 6, np.float32(0.8), zeros((*shape, 4), np.uint8)], {"grid": (64, 128)}


@workload(_filmic_tone_map_inputs, strays=0.001)
def filmic_tone_map(radiance, exposure, pixels):
    """A filmic curve and sRGB encoding, in a grid-stride loop over two axes."""
    for y in range(mc.global_id(0), pixels.shape[0], mc.grid_size(0)):
        for x in range(mc.global_id(1), pixels.shape[1], mc.grid_size(1)):
            for c in range(3):
                v = radiance[y, x, c] * exposure
                v = min(v * (2.51 * v + 0.03) / (v * (2.43 * v + 0.59) + 0.14), 1.0)
                v = 12.92 * v if v < 0.0031308 else 1.055 * v ** (1 / 2.4) - 0.055
                pixels[y, x, c] = np.uint8(255 * v + 0.5)
            pixels[y, x, 3] = 255
