"""Image processing on 8- and 16-bit pixels: colour, windows and warps."""

import math

import numpy as np
from inputs import integers, workload, zeros

import manycore as mc


def _picture(seed, height, width):
    """Shading, blocks with sharp edges, and a little noise."""
    y, x = np.indices((height, width))
    blocks = integers(seed, (height // 23 + 1, width // 31 + 1), -60, 60)[y // 23, x // 31]
    noise = integers(seed + 100, (height, width), -9, 10)
    return np.clip(128 + 50 * np.sin(x / 70) * np.cos(y / 45) + blocks + noise, 0, 255).astype(np.uint8)


def _to_byte(v):
    return np.uint8(min(max(v, 0), 255))


def _demosaic_inputs():
    raw = _picture(1, 1080, 1920).astype(np.uint16) * np.uint16(16)
    return [raw, zeros((1080, 1920, 3), np.uint8)], {"grid": (1080, 1920)}


@workload(_demosaic_inputs)
def demosaic(raw, rgb):
    """Bilinear demosaicing of a 12-bit RGGB Bayer image to interleaved 8-bit RGB."""
    y = mc.global_id(0)
    x = mc.global_id(1)
    h, w = raw.shape
    up = y - 1 if y > 0 else 1
    down = y + 1 if y < h - 1 else h - 2
    left = x - 1 if x > 0 else 1
    right = x + 1 if x < w - 1 else w - 2
    centre = np.int32(raw[y, x])
    across = np.int32(raw[y, left]) + np.int32(raw[y, right])
    along = np.int32(raw[up, x]) + np.int32(raw[down, x])
    corners = (
        np.int32(raw[up, left]) + np.int32(raw[up, right]) + np.int32(raw[down, left]) + np.int32(raw[down, right])
    )
    if y % 2 == 0:
        if x % 2 == 0:
            r, g, b = centre, (across + along) >> 2, corners >> 2
        else:
            r, g, b = across >> 1, centre, along >> 1
    elif x % 2 == 0:
        r, g, b = along >> 1, centre, across >> 1
    else:
        r, g, b = corners >> 2, (across + along) >> 2, centre
    rgb[y, x, 0] = np.uint8(r >> 4)
    rgb[y, x, 1] = np.uint8(g >> 4)
    rgb[y, x, 2] = np.uint8(b >> 4)


def _bilateral_filter_inputs():
    return [_picture(2, 360, 480), zeros((360, 480), np.uint8), 3, 2.0, 25.0], {"grid": (360, 480)}


@workload(_bilateral_filter_inputs, strays=0.002)
def bilateral_filter(image, out, radius, sigma_space, sigma_range):
    """Edge-preserving smoothing, weighted by distance and by difference in brightness."""
    y = mc.global_id(0)
    x = mc.global_id(1)
    h, w = image.shape
    space = np.float32(-0.5 / (sigma_space * sigma_space))
    tone = np.float32(-0.5 / (sigma_range * sigma_range))
    centre = np.float32(image[y, x])
    total = np.float32(0)
    weights = np.float32(0)
    for dy in range(-radius, radius + 1):
        row = min(max(y + dy, 0), h - 1)
        for dx in range(-radius, radius + 1):
            value = np.float32(image[row, min(max(x + dx, 0), w - 1)])
            weight = math.exp(space * (dx * dx + dy * dy) + tone * (value - centre) ** 2)
            total += weight * value
            weights += weight
    out[y, x] = np.uint8(total / weights + 0.5)


def _catmull_rom(distance):
    t = abs(distance)
    if t <= 1:
        return (1.5 * t - 2.5) * t * t + 1
    return ((-0.5 * t + 2.5) * t - 4) * t + 2


def _undistort_bicubic_inputs():
    image = np.stack([_picture(seed, 480, 640) for seed in (5, 6, 7)], axis=2)
    return [image, zeros((480, 640, 3), np.uint8), 520.0, -0.21, 0.06], {"grid": (480, 640)}


@workload(_undistort_bicubic_inputs, strays=0.005)
def undistort_bicubic(image, out, focal, k1, k2):
    """Removes a lens's radial distortion from an RGB image, sampling bicubically."""
    y = mc.global_id(0)
    x = mc.global_id(1)
    h, w = image.shape[0], image.shape[1]
    cx = np.float32(w) / 2
    cy = np.float32(h) / 2
    u = (np.float32(x) - cx) / focal
    v = (np.float32(y) - cy) / focal
    r2 = u * u + v * v
    stretch = focal * (1 + r2 * (k1 + k2 * r2))
    sx = cx + u * stretch
    sy = cy + v * stretch
    x0 = int(math.floor(sx))
    y0 = int(math.floor(sy))
    r = g = b = np.float32(0)
    for j in range(-1, 3):
        row = min(max(y0 + j, 0), h - 1)
        wy = _catmull_rom(sy - np.float32(y0 + j))
        for i in range(-1, 3):
            col = min(max(x0 + i, 0), w - 1)
            weight = wy * _catmull_rom(sx - np.float32(x0 + i))
            r += weight * np.float32(image[row, col, 0])
            g += weight * np.float32(image[row, col, 1])
            b += weight * np.float32(image[row, col, 2])
    out[y, x, 0] = _to_byte(int(r + 0.5))
    out[y, x, 1] = _to_byte(int(g + 0.5))
    out[y, x, 2] = _to_byte(int(b + 0.5))


def _morphological_gradient_inputs():
    y, x = np.indices((7, 7)) - 3
    disk = (x * x + y * y <= 10).astype(np.uint8)
    return [_picture(9, 600, 800), disk, zeros((600, 800), np.uint8)], {"grid": (600, 800)}


@workload(_morphological_gradient_inputs)
def morphological_gradient(image, footprint, out):
    """Dilation minus erosion, under an arbitrary footprint."""
    y = mc.global_id(0)
    x = mc.global_id(1)
    h, w = image.shape
    fh, fw = footprint.shape
    low = np.uint8(255)
    high = np.uint8(0)
    for j in range(fh):
        for i in range(fw):
            row = y + j - fh // 2
            col = x + i - fw // 2
            if footprint[j, i] != 0 and 0 <= row < h and 0 <= col < w:
                value = image[row, col]
                low = min(low, value)
                high = max(high, value)
    out[y, x] = high - low
