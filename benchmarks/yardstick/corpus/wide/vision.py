"""Computer vision: flow, features, lines and video frames."""

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _lucas_kanade_inputs():
    frame = uniform(1, (247, 329))
    return [frame, 0.7 * frame + 0.3 * np.roll(frame, 1, 1), zeros((247, 329, 2))], {"grid": (241, 323)}


@workload(_lucas_kanade_inputs)
def lucas_kanade(before, after, flow):
    """Dense optical flow, by least squares over 5x5 windows."""
    y, x = mc.global_id(0) + 3, mc.global_id(1) + 3
    xx = xy = yy = xt = yt = np.float32(0)
    for j in range(y - 2, y + 3):
        for i in range(x - 2, x + 3):
            gx = 0.5 * (before[j, i + 1] - before[j, i - 1])
            gy = 0.5 * (before[j + 1, i] - before[j - 1, i])
            gt = after[j, i] - before[j, i]
            xx += gx * gx
            xy += gx * gy
            yy += gy * gy
            xt += gx * gt
            yt += gy * gt
    determinant = xx * yy - xy * xy
    if determinant > 1e-4:
        flow[y, x, 0] = (xy * yt - yy * xt) / determinant
        flow[y, x, 1] = (xy * xt - xx * yt) / determinant


def _match_descriptors_inputs():
    n = 487
    descriptors = [integers(s, (m, 8), 0, 2**32, np.uint32) for s, m in ((1, n), (2, 1000))]
    return [*descriptors, zeros(n, np.int32)], {"grid": n}


def _count_bits(v):
    v = v - ((v >> 1) & 0x55555555)
    v = (v & 0x33333333) + ((v >> 2) & 0x33333333)
    return int((((v + (v >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24)


@workload(_match_descriptors_inputs)
def match_descriptors(queries, known, match):
    """The nearest binary descriptor by Hamming distance, or -1 if the second is nearly as near."""
    q = mc.global_id(0)
    best, second, index = 999, 999, -1
    for k in range(len(known)):
        distance = 0
        for w in range(queries.shape[1]):
            distance += _count_bits(queries[q, w] ^ known[k, w])
        if distance < best:
            best, second, index = distance, best, k
        elif distance < second:
            second = distance
    match[q] = index if 100 * best < 99 * second else -1


def _hough_lines_inputs():
    shape, angles = (375, 501), np.arange(180) * np.pi / 180
    tables = [np.round(1024 * f(angles)).astype(np.int32) for f in (np.cos, np.sin)]
    return [(uniform(1, shape) < 0.05).astype(np.uint8), *tables, zeros((180, 1281), np.int32)], {"grid": shape}


@workload(_hough_lines_inputs)
def hough_lines(edges, cosines, sines, votes):
    """Each edge pixel votes for the lines through it, in fixed point."""
    y, x = mc.global_id(0), mc.global_id(1)
    if edges[y, x] == 0:
        return
    for a in range(len(cosines)):
        rho = (x * cosines[a] + y * sines[a] + 512) >> 10
        mc.atomic_add(votes, (a, rho + votes.shape[1] // 2), 1)


def _nv12_to_rgb_inputs():
    planes = [integers(1, (720, 1280), 16, 236, np.uint8), integers(2, (360, 640, 2), 16, 241, np.uint8)]
    return [*planes, zeros((720, 1280, 3), np.uint8)], {"grid": (720, 1280)}


@workload(_nv12_to_rgb_inputs)
def nv12_to_rgb(luma, chroma, rgb):
    """Decodes a video frame with subsampled chroma, in fixed point."""
    y, x = mc.global_id(0), mc.global_id(1)
    c = 298 * (int(luma[y, x]) - 16) + 128
    d = int(chroma[y // 2, x // 2, 0]) - 128
    e = int(chroma[y // 2, x // 2, 1]) - 128
    rgb[y, x, 0] = min(max((c + 409 * e) >> 8, 0), 255)
    rgb[y, x, 1] = min(max((c - 100 * d - 208 * e) >> 8, 0), 255)
    rgb[y, x, 2] = min(max((c + 516 * d) >> 8, 0), 255)
