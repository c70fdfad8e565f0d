"""Geometry: rays, triangles, polygons, volumes and trees."""

import math

import numpy as np
from inputs import uniform, workload, zeros

import manycore as mc


def _bvh_pick_inputs():
    levels = 12
    leaves = 1 << levels
    centres = uniform(1, (leaves, 3), -1, 1)
    for level in range(levels):
        parts = centres.reshape(1 << level, -1, 3)
        order = np.argsort(parts[:, :, level % 3], axis=1)
        centres = np.take_along_axis(parts, order[:, :, None], axis=1).reshape(leaves, 3)
    half = uniform(2, (leaves, 3), 0.01, 0.03)
    low = np.concatenate([(centres - half).reshape(1 << d, -1, 3).min(axis=1) for d in range(levels + 1)])
    high = np.concatenate([(centres + half).reshape(1 << d, -1, 3).max(axis=1) for d in range(levels + 1)])
    children = 2 * np.arange(2 * leaves - 1)[:, None] + np.array([1, 2])
    children[leaves - 1 :] = -1
    arguments = [low, high, children.astype(np.int32), zeros((160, 192)), zeros((160, 192), np.int32)]
    return arguments, {"grid": (160, 192)}


@workload(_bvh_pick_inputs, strays=0.001)
def bvh_pick(low, high, children, depth, picked):
    """The nearest box under each pixel, walking a bounding volume hierarchy with a stack."""
    stack = mc.local(32, np.int32)
    y = mc.global_id(0)
    x = mc.global_id(1)
    h, w = depth.shape
    inverse_x = 1 / ((np.float32(x) + 0.5) / w - 0.5)
    inverse_y = 1 / ((np.float32(y) + 0.5) / h - 0.5)
    nearest = np.float32(10)
    which = np.int32(-1)
    stack[0] = 0
    top = 1
    while top > 0:
        top -= 1
        node = stack[top]
        x0, x1 = low[node, 0] * inverse_x, high[node, 0] * inverse_x
        y0, y1 = low[node, 1] * inverse_y, high[node, 1] * inverse_y
        enter = max(min(x0, x1), min(y0, y1), low[node, 2] + 2.5)
        leave = min(max(x0, x1), max(y0, y1), high[node, 2] + 2.5)
        if enter > leave or enter >= nearest:
            continue
        if children[node, 0] < 0:
            nearest = enter
            which = node
        else:
            stack[top] = children[node, 1]
            stack[top + 1] = children[node, 0]
            top += 2
    depth[y, x] = nearest
    picked[y, x] = which


def _lerp(a, b, t):
    return a + t * (b - a)


def _trilinear(volume, x, y, z):
    i, j, k = int(x), int(y), int(z)
    fx, fy, fz = x - np.float32(i), y - np.float32(j), z - np.float32(k)
    a = _lerp(volume[k, j, i], volume[k, j, i + 1], fx)
    b = _lerp(volume[k, j + 1, i], volume[k, j + 1, i + 1], fx)
    c = _lerp(volume[k + 1, j, i], volume[k + 1, j, i + 1], fx)
    d = _lerp(volume[k + 1, j + 1, i], volume[k + 1, j + 1, i + 1], fx)
    return _lerp(_lerp(a, b, fy), _lerp(c, d, fy), fz)


def _volume_render_inputs():
    z, y, x = np.indices((80, 80, 80)) / 79
    window = np.sin(np.pi * x) * np.sin(np.pi * y) * np.sin(np.pi * z)
    volume = (window * (0.6 + 0.4 * np.sin(17 * x) * np.cos(13 * y) * np.sin(11 * z))).astype(np.float32)
    return [volume, zeros((160, 160)), 1.0, 0.6], {"grid": (160, 160)}


@workload(_volume_render_inputs, strays=0.002)
def volume_render(volume, image, step, absorption):
    """Marches a ray through a volume for each pixel, until it leaves or turns opaque."""
    row = mc.global_id(0)
    col = mc.global_id(1)
    nz, ny, nx = volume.shape
    u = (np.float32(col) + 0.5) / image.shape[1] - 0.5
    v = (np.float32(row) + 0.5) / image.shape[0] - 0.5
    x, y, z = (0.5 + 0.8 * u) * (nx - 1), (0.5 + 0.8 * v) * (ny - 1), np.float32(0)
    dz = step / math.sqrt(1 + 0.25 * (u * u + v * v))
    dx, dy = 0.5 * u * dz, 0.5 * v * dz
    light = np.float32(0)
    transmitted = np.float32(1)
    while 0 <= x < nx - 1 and 0 <= y < ny - 1 and z < nz - 1:
        density = _trilinear(volume, x, y, z)
        if density > 0.2:
            alpha = 1 - math.exp(-absorption * step * (density - 0.2))
            light += transmitted * alpha * density
            transmitted *= 1 - alpha
            if transmitted < 0.01:
                break
        x += dx
        y += dy
        z += dz
    image[row, col] = light


def _rotated_iou_inputs():
    low, high = [0, 0, 2, 1, 0], [10, 10, 6, 4, math.pi]
    return [uniform(1, (300, 5), low, high), uniform(2, (256, 5), low, high), zeros((300, 256))], {"grid": (300, 256)}


@workload(_rotated_iou_inputs)
def rotated_iou(first, second, iou):
    """Intersection over union of rotated boxes, by Sutherland-Hodgman clipping."""
    polygon = mc.local((10, 2), np.float32)
    clipped = mc.local((10, 2), np.float32)
    i = mc.global_id(0)
    j = mc.global_id(1)
    dx, dy = first[i, 0] - second[j, 0], first[i, 1] - second[j, 1]
    c, s = math.cos(second[j, 4]), math.sin(second[j, 4])
    cx, cy = c * dx + s * dy, c * dy - s * dx
    turn = first[i, 4] - second[j, 4]
    c, s = math.cos(turn), math.sin(turn)
    for k in range(4):
        u = first[i, 2] / 2 if k == 1 or k == 2 else -first[i, 2] / 2
        v = first[i, 3] / 2 if k >= 2 else -first[i, 3] / 2
        polygon[k, 0] = cx + c * u - s * v
        polygon[k, 1] = cy + s * u + c * v
    n = 4
    for edge in range(4):
        axis = edge % 2
        sign = np.float32(1) if edge < 2 else np.float32(-1)
        limit = second[j, 2 + axis] / 2
        kept = 0
        for k in range(n):
            m = k + 1 if k + 1 < n else 0
            here = limit - sign * polygon[k, axis]
            there = limit - sign * polygon[m, axis]
            if here >= 0:
                clipped[kept, 0] = polygon[k, 0]
                clipped[kept, 1] = polygon[k, 1]
                kept += 1
            if here * there < 0:
                t = here / (here - there)
                clipped[kept, 0] = _lerp(polygon[k, 0], polygon[m, 0], t)
                clipped[kept, 1] = _lerp(polygon[k, 1], polygon[m, 1], t)
                kept += 1
        n = kept
        for k in range(n):
            polygon[k, 0] = clipped[k, 0]
            polygon[k, 1] = clipped[k, 1]
    area = np.float32(0)
    for k in range(n):
        m = (k + 1) % n
        area += polygon[k, 0] * polygon[m, 1] - polygon[m, 0] * polygon[k, 1]
    area = abs(area) / 2
    iou[i, j] = area / (first[i, 2] * first[i, 3] + second[j, 2] * second[j, 3] - area)


def _viewshed_inputs():
    y, x = np.indices((256, 256))
    terrain = (
        30 * np.sin(x / 23) * np.cos(y / 31) + 12 * np.sin(x / 7 + y / 11) + uniform(1, (256, 256), 0, 1, np.float64)
    )
    return [terrain, zeros((256, 256), np.uint8), 110, 140, 90.0], {"grid": (256, 256)}


@workload(_viewshed_inputs, strays=0.0005)
def viewshed(terrain, visible, eye_row, eye_col, eye_height):
    """Whether each cell of a terrain can be seen, walking Bresenham's line from the observer."""
    row = mc.global_id(0)
    col = mc.global_id(1)
    rise, run = abs(row - eye_row), abs(col - eye_col)
    row_step = 1 if row > eye_row else -1
    col_step = 1 if col > eye_col else -1
    steps = max(rise, run)
    eye = terrain[eye_row, eye_col] + eye_height
    slope = (terrain[row, col] - eye) / max(steps, 1)
    r, c = eye_row, eye_col
    error = run - rise
    seen = 1
    for k in range(1, steps):
        doubled = 2 * error
        if doubled > -rise:
            error -= rise
            c += col_step
        if doubled < run:
            error += run
            r += row_step
        if terrain[r, c] > eye + slope * k:
            seen = 0
            break
    visible[row, col] = seen
