"""The tuned sets for Numba. Every constant is float32, since Numba would otherwise compute in float64.

Unsigned indices spare it the test for a negative one.
"""

import math

from numba import float32, int32, njit, prange, uint8, uint32, uint64


def triad(a, x, y, out):
    for i in prange(len(out)):
        out[i] = x[i] + a * y[i]


def mandelbrot(limit, out):
    rows, cols = out.shape
    for row in prange(rows):
        cy = float32(row) * float32(3 / rows) - float32(1.5)
        for col in range(cols):
            cx = float32(col) * float32(3 / cols) - float32(2)
            x = y = float32(0)
            n = 0
            while n < limit and x * x + y * y <= float32(4):
                x, y = x * x - y * y + cx, float32(2) * x * y + cy
                n += 1
            out[row, col] = n


@njit(inline="always")
def normal_cdf(d):
    k = float32(1) / (float32(1) + float32(0.2316419) * abs(d))
    poly = float32(1.781477937) + k * (float32(-1.821255978) + k * float32(1.330274429))
    poly = k * (float32(0.31938153) + k * (float32(-0.356563782) + k * poly))
    tail = float32(0.3989422804) * math.exp(float32(-0.5) * d * d) * poly
    return float32(1) - tail if d > 0 else tail


def black_scholes(rate, vol, spot, strike, years, out):
    for i in prange(len(out)):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + float32(0.5) * vol * vol) * years[i]) / spread
        out[i] = spot[i] * normal_cdf(d1) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d1 - spread)


def nbody(x, y, z, mass, out):
    for i in prange(len(x)):
        ax = ay = az = float32(0)
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + float32(0.01))
            pull = mass[j] * inverse * inverse * inverse
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        out[0, i], out[1, i], out[2, i] = ax, ay, az


def stencil(u, out):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = float32(0.2) * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def matmul(a, b, out):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            total = float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def softmax(x, out):
    for row in prange(len(x)):
        top = x[row, 0]
        for j in range(1, x.shape[1]):
            top = max(top, x[row, j])
        total = float32(0)
        for j in range(x.shape[1]):
            weight = math.exp(x[row, j] - top)
            out[row, j] = weight
            total += weight
        for j in range(x.shape[1]):
            out[row, j] /= total


def blur(image, out):
    rows, cols = image.shape
    for row in prange(rows):
        for col in range(cols):
            total = uint32(0)
            for dy in range(-2, 3):
                y = uint64(min(max(row + dy, 0), rows - 1))
                for dx in range(-2, 3):
                    total = uint32(total + image[y, uint64(min(max(col + dx, 0), cols - 1))])
            out[row, col] = uint32(total + 12) // uint32(25)


def life(cells, out):
    rows, cols = cells.shape
    for row in prange(rows):
        up, down = uint64((row + rows - 1) % rows), uint64((row + 1) % rows)
        for col in range(cols):
            left = uint64(cols - 1 if col == 0 else col - 1)
            right = uint64(0 if col == cols - 1 else col + 1)
            above = cells[up, left] + cells[up, col] + cells[up, right]
            below = cells[down, left] + cells[down, col] + cells[down, right]
            neighbours = uint8(above + cells[row, left] + cells[row, right] + below)
            out[row, col] = (neighbours == 3) | ((neighbours == 2) & (cells[row, col] == 1))


def kmeans(points, centres, out):
    for i in prange(len(points)):
        nearest, least = int32(0), float32(3e38)
        for c in range(len(centres)):
            distance = float32(0)
            for axis in range(points.shape[1]):
                offset = points[i, axis] - centres[c, axis]
                distance += offset * offset
            if distance < least:
                nearest, least = int32(c), distance
        out[i] = nearest


def sparse_matvec(starts, columns, values, x, out):
    for row in prange(len(out)):
        total = float32(0)
        for k in range(uint64(starts[row]), uint64(starts[row + 1])):
            total += values[k] * x[uint32(columns[k])]
        out[row] = total


def fir_filter(signal, taps, out):
    for i in prange(len(out)):
        total = float32(0)
        for k in range(len(taps)):
            total += taps[k] * signal[uint64(i) + uint64(k)]
        out[i] = total


def rotate_image(cos, sin, image, out):
    rows, cols = image.shape
    middle_row, middle_col, one = float32(0.5 * rows), float32(0.5 * cols), float32(1)
    for row in prange(rows):
        for col in range(cols):
            dy, dx = float32(row) - middle_row, float32(col) - middle_col
            y = cos * dy - sin * dx + middle_row
            x = sin * dy + cos * dx + middle_col
            value = float32(0)
            if float32(0) <= y < float32(rows - 1) and float32(0) <= x < float32(cols - 1):
                top, left = uint32(y), uint32(x)
                bottom, right = top + uint32(1), left + uint32(1)
                down, across = y - float32(top), x - float32(left)
                upper = image[top, left] * (one - across) + image[top, right] * across
                lower = image[bottom, left] * (one - across) + image[bottom, right] * across
                value = upper * (one - down) + lower * down
            out[row, col] = value


def haversine(lat1, lon1, lat2, lon2, out):
    for i in prange(len(out)):
        north = math.sin(float32(0.5) * (lat2[i] - lat1[i]))
        east = math.sin(float32(0.5) * (lon2[i] - lon1[i]))
        chord = north * north + math.cos(lat1[i]) * math.cos(lat2[i]) * east * east
        out[i] = float32(12742) * math.asin(math.sqrt(chord))


def random_walk(steps, seeds, out):
    for i in prange(len(out)):
        state = seeds[i]
        position = furthest = int32(0)
        for _ in range(steps):
            state = uint32(state ^ (state << uint32(13)))
            state = uint32(state ^ (state >> uint32(17)))
            state = uint32(state ^ (state << uint32(5)))
            position = int32(position + (1 if state & 1 else -1))
            furthest = max(furthest, abs(position))
        out[i] = furthest
