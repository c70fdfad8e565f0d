"""Machine learning: pooling, quantised layers, backward passes and optimisers."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _depthwise_int8_inputs():
    shape = (112, 112, 96)
    arguments = [integers(1, shape, -128, 128, np.int8), integers(2, (3, 3, 96), -127, 128, np.int8)]
    arguments += [integers(3, 96, -5000, 5000), integers(4, 96, 2**30, 2**31), integers(5, 96, 39, 42)]
    return [*arguments, zeros(shape, np.int8), -3, 5], {"grid": shape}


@workload(_depthwise_int8_inputs)
def depthwise_int8(x, weights, bias, multiplier, shift, out, input_zero, output_zero):
    """A quantised 3x3 depthwise convolution, channels last, with fixed-point rescaling."""
    row = mc.global_id(0)
    col = mc.global_id(1)
    c = mc.global_id(2)
    total = bias[c]
    for i in range(3):
        for j in range(3):
            r = row + i - 1
            s = col + j - 1
            if 0 <= r < x.shape[0] and 0 <= s < x.shape[1]:
                total += (np.int32(x[r, s, c]) - input_zero) * np.int32(weights[i, j, c])
    bits = np.int64(shift[c])
    scaled = (np.int64(total) * np.int64(multiplier[c]) + (np.int64(1) << (bits - 1))) >> bits
    out[row, col, c] = np.int8(min(max(np.int32(scaled) + output_zero, -128), 127))


def _adamw_step_inputs():
    n = 2500000
    arrays = [uniform(1, n, -1, 1), uniform(2, n, -0.1, 0.1), uniform(3, n, -0.05, 0.05), uniform(4, n, 1e-4, 1e-2)]
    return [*arrays, 1e-2, 0.9, 0.999, 1e-8, 0.01, 200], {"grid": n}


@workload(_adamw_step_inputs)
def adamw_step(weights, gradient, first, second, rate, beta1, beta2, epsilon, decay, step):
    """One step of the AdamW optimiser, in place."""
    i = mc.global_id(0)
    g = gradient[i]
    m = beta1 * first[i] + (1 - beta1) * g
    v = beta2 * second[i] + (1 - beta2) * g * g
    first[i] = m
    second[i] = v
    m_hat = m / (1 - math.pow(np.float32(beta1), np.float32(step)))
    v_hat = v / (1 - math.pow(np.float32(beta2), np.float32(step)))
    weights[i] -= rate * (m_hat / (math.sqrt(v_hat) + epsilon) + decay * weights[i])


def _bilinear(features, c, y, x):
    h, w = features.shape[1], features.shape[2]
    yy = min(max(y, 0.0), np.float32(h - 1))
    xx = min(max(x, 0.0), np.float32(w - 1))
    y0, x0 = int(yy), int(xx)
    y1, x1 = min(y0 + 1, h - 1), min(x0 + 1, w - 1)
    fy, fx = yy - np.float32(y0), xx - np.float32(x0)
    upper = (1 - fx) * features[c, y0, x0] + fx * features[c, y0, x1]
    lower = (1 - fx) * features[c, y1, x0] + fx * features[c, y1, x1]
    return (1 - fy) * upper + fy * lower


def _roi_align_inputs():
    n = 100
    corner = uniform(2, (n, 2), 0, [800, 500])
    boxes = np.concatenate([corner, corner + uniform(3, (n, 2), 40, 300)], axis=1)
    return [uniform(1, (64, 50, 68)), boxes, zeros((n, 64, 7, 7)), 0.0625, 2], {"grid": n * 64 * 49}


@workload(_roi_align_inputs)
def roi_align(features, boxes, out, scale, samples):
    """Averages bilinear samples in each bin of each region, from a flat index."""
    index = mc.global_id(0)
    channels, bins_y, bins_x = out.shape[1], out.shape[2], out.shape[3]
    px = index % bins_x
    py = index // bins_x % bins_y
    c = index // (bins_x * bins_y) % channels
    r = index // (bins_x * bins_y * channels)
    left = boxes[r, 0] * scale - 0.5
    top = boxes[r, 1] * scale - 0.5
    bin_w = (boxes[r, 2] - boxes[r, 0]) * scale / bins_x
    bin_h = (boxes[r, 3] - boxes[r, 1]) * scale / bins_y
    total = np.float32(0)
    for i in range(samples):
        y = top + bin_h * (py + (np.float32(i) + 0.5) / samples)
        for j in range(samples):
            x = left + bin_w * (px + (np.float32(j) + 0.5) / samples)
            total += _bilinear(features, c, y, x)
    out[r, c, py, px] = total / (samples * samples)


def _geglu_backward_inputs():
    tokens, width = 192, 1536
    arguments = [uniform(1, (tokens, 2 * width), -3, 3), uniform(2, (tokens, width), -1, 1), zeros((tokens, 2 * width))]
    return arguments, {"grid": (tokens, width)}


@workload(_geglu_backward_inputs)
def geglu_backward(x, dy, dx):
    """The gradient of gelu(gate) * value, whose halves lie side by side."""
    t = mc.global_id(0)
    j = mc.global_id(1)
    width = dy.shape[1]
    gate = x[t, j]
    value = x[t, width + j]
    bend = math.tanh(0.7978845608 * (gate + 0.044715 * gate**3))
    slope = 0.5 * (1 + bend) + 0.5 * gate * (1 - bend * bend) * 0.7978845608 * (1 + 3 * 0.044715 * gate * gate)
    dx[t, j] = dy[t, j] * value * slope
    dx[t, width + j] = dy[t, j] * 0.5 * gate * (1 + bend)
