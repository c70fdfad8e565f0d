"""The tuned sets for Numba. Every constant is float32, since Numba would otherwise compute in float64.

Unsigned indices spare it the test for a negative one.
"""

import math

import numpy as np
from numba import float32, int32, njit, prange, uint8, uint32, uint64

from benchmarks.extra import imaging, simulation

EAST, NORTH = np.int64(simulation.EAST), np.int64(simulation.NORTH)
SHARES = np.float32(simulation.SHARES)
LIGHT = tuple(np.float32(imaging.LIGHT))
ZERO, HALF, ONE, TWO = np.float32([0, 0.5, 1, 2])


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


def lattice_boltzmann(omega, f, out):
    # Numba has no private arrays, so the second loop reads `f` again.
    for row in prange(1, f.shape[1] - 1):
        for col in range(1, f.shape[2] - 1):
            density = ux = uy = ZERO
            for k in range(9):
                arriving = f[k, uint64(row - NORTH[k]), uint64(col - EAST[k])]
                density += arriving
                ux += arriving * float32(EAST[k])
                uy += arriving * float32(NORTH[k])
            ux, uy = ux / density, uy / density
            at_rest = ONE - float32(1.5) * (ux * ux + uy * uy)
            for k in range(9):
                arriving = f[k, uint64(row - NORTH[k]), uint64(col - EAST[k])]
                along = float32(3) * (float32(EAST[k]) * ux + float32(NORTH[k]) * uy)
                settled = SHARES[k] * density * (at_rest + along + HALF * along * along)
                out[k, uint64(row), uint64(col)] = arriving + omega * (settled - arriving)


@njit(inline="always")
def growth(prey, hunters, births):
    return prey * (births - float32(0.4) * hunters), hunters * (float32(0.1) * prey - float32(0.4))


def runge_kutta(steps, dt, births, initial, out):
    half, sixth = HALF * dt, dt / float32(6)
    for i in prange(len(births)):
        x, y, rate = initial[0, i], initial[1, i], births[i]
        for _ in range(steps):
            x1, y1 = growth(x, y, rate)
            x2, y2 = growth(x + half * x1, y + half * y1, rate)
            x3, y3 = growth(x + half * x2, y + half * y2, rate)
            x4, y4 = growth(x + dt * x3, y + dt * y3, rate)
            x = x + sixth * (x1 + TWO * x2 + TWO * x3 + x4)
            y = y + sixth * (y1 + TWO * y2 + TWO * y3 + y4)
        out[0, i], out[1, i] = x, y


@njit(inline="always")
def distance_to(spheres, s, origin, ray):
    x, y, z = spheres[s, 0] - origin[0], spheres[s, 1] - origin[1], spheres[s, 2] - origin[2]
    along = x * ray[0] + y * ray[1] + z * ray[2]
    x, y, z = x - along * ray[0], y - along * ray[1], z - along * ray[2]
    inside = spheres[s, 3] * spheres[s, 3] - (x * x + y * y + z * z)
    return -ONE if inside < ZERO else along - math.sqrt(inside)


def trace_spheres(spheres, out):
    rows, cols = out.shape
    for row in prange(rows):
        for col in range(cols):
            u, v = float32(col) / float32(cols) - HALF, HALF - float32(row) / float32(rows)
            scale = ONE / math.sqrt(u * u + v * v + ONE)
            ray = (u * scale, v * scale, scale)
            hit, depth = -1, float32(1e30)
            for s in range(len(spheres)):
                distance = distance_to(spheres, s, (ZERO, ZERO, ZERO), ray)
                if ZERO < distance < depth:
                    hit, depth = s, distance
            shade = float32(0.1)
            if hit >= 0:
                point = (depth * ray[0], depth * ray[1], depth * ray[2])
                x, y, z = point[0] - spheres[hit, 0], point[1] - spheres[hit, 1], point[2] - spheres[hit, 2]
                lit = x * LIGHT[0] + y * LIGHT[1] + z * LIGHT[2]
                for s in range(len(spheres)):
                    if s != hit and distance_to(spheres, s, point, LIGHT) > ZERO:
                        lit = ZERO
                        break
                shade = float32(0.3) + float32(0.7) * max(lit / spheres[hit, 3], ZERO)
            out[row, col] = shade


def rgb_to_hsv(image, out):
    colours, hsv = image.reshape(-1), out.reshape(-1)  # so that the stride of 3 is a constant
    for pixel in prange(len(hsv) // 3):
        first = uint64(3) * uint64(pixel)
        second, third = first + uint64(1), first + uint64(2)
        red, green, blue = float32(colours[first]), float32(colours[second]), float32(colours[third])
        value = max(red, green, blue)
        chroma = value - min(red, green, blue)
        if chroma == ZERO:
            hue = ZERO
        elif value == red:
            hue = (green - blue) / chroma
        elif value == green:
            hue = TWO + (blue - red) / chroma
        else:
            hue = float32(4) + (red - green) / chroma
        hsv[first] = (hue + float32(6) if hue < ZERO else hue) / float32(6)
        hsv[second] = chroma / value if value > ZERO else ZERO
        hsv[third] = value / float32(255)


def conv_layer(x, weights, bias, out):
    for channel in prange(len(out)):
        for row in range(out.shape[1]):
            for col in range(out.shape[2]):
                total = bias[channel]
                for source in range(weights.shape[1]):
                    for dy in range(weights.shape[2]):
                        for dx in range(weights.shape[3]):
                            total += weights[channel, source, dy, dx] * x[source, uint64(row + dy), uint64(col + dx)]
                out[channel, row, col] = max(total, ZERO)


def decision_forest(roots, feature, value, left, right, samples, out):
    for i in prange(len(out)):
        score = ZERO
        for tree in range(len(roots)):
            node = uint32(roots[tree])
            while feature[node] >= int32(0):
                below, above = uint32(left[node]), uint32(right[node])
                node = below if samples[i, uint32(feature[node])] < value[node] else above
            score += value[node]
        out[i] = score
