"""Ten whole programs in ordinary NumPy. Each makes its own data, and takes a size."""

import numpy as np


def _noise(*shape):
    """Irregular numbers from 0 to 1."""
    count = 1
    for length in shape:
        count *= length
    return (np.arange(count) * 7919 % 10007 / 10007).reshape(shape)


def jacobi(n=500, steps=40):
    a = _noise(n, n)
    b = a.copy()
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
    return a


def shallow_water(n=128, steps=150):
    x = np.linspace(-1, 1, n)
    height = 1 + 0.2 * np.exp(-30 * (x[:, None] ** 2 + x[None, :] ** 2))
    u, v = np.zeros((n, n)), np.zeros((n, n))
    dx, dt, g = 2 / n, 0.1 / n, 9.81
    for _ in range(steps):
        u[1:-1, 1:-1] -= g * dt / dx * (height[1:-1, 2:] - height[1:-1, 1:-1])
        v[1:-1, 1:-1] -= g * dt / dx * (height[2:, 1:-1] - height[1:-1, 1:-1])
        east, north = u * height, v * height
        height[1:-1, 1:-1] -= dt / dx * (east[1:-1, 1:-1] - east[1:-1, :-2] + north[1:-1, 1:-1] - north[:-2, 1:-1])
        height[0, :], height[-1, :] = height[1, :], height[-2, :]
        height[:, 0], height[:, -1] = height[:, 1], height[:, -2]
    return height


def nbody(n=400, steps=15):
    position, velocity, mass = _noise(n, 3), np.zeros((n, 3)), np.ones(n) / n
    for _ in range(steps):
        apart = position[None, :, :] - position[:, None, :]
        weight = (np.sum(apart**2, axis=2) + 0.01) ** -1.5 * mass
        velocity += 0.01 * np.sum(apart * weight[:, :, None], axis=1)
        position += 0.01 * velocity
    return position


def mandelbrot(n=400, steps=50):
    c = np.linspace(-2, 0.6, n)[None, :] + 1j * np.linspace(-1.2, 1.2, n)[:, None]
    z, counts = np.zeros(c.shape, dtype=np.complex128), np.zeros(c.shape, dtype=np.int64)
    for step in range(steps):
        inside = np.abs(z) < 2
        counts[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return counts.mean(axis=0)


def great_circles(n=1000, steps=2):
    latitude, longitude = np.pi * (_noise(n) - 0.5), np.linspace(-np.pi, np.pi, n)
    total = 0
    for step in range(steps):
        a, b = latitude[:, None], latitude[None, :] / (step + 2)
        along = longitude[:, None] - longitude[None, :]
        h = np.sin((a - b) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin(along / 2) ** 2
        total = total + (2 * np.arctan2(np.sqrt(h), np.sqrt(1 - h))).mean(axis=1)
    return total


def classifier(n=2000, steps=15):
    x = (_noise(n, 128) - 0.5).astype(np.float32)
    labels = np.eye(10, dtype=np.float32)[np.arange(n) % 10]
    first, second = ((_noise(*shape) - 0.5).astype(np.float32) / 8 for shape in ((128, 256), (256, 10)))
    for _ in range(steps):
        hidden = np.maximum(x @ first, 0)
        scores = hidden @ second
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        error = (odds / odds.sum(axis=1, keepdims=True) - labels) / n
        first -= 0.1 * x.T @ ((error @ second.T) * (hidden > 0))
        second -= 0.1 * hidden.T @ error
    return second


def floyd_warshall(n=500, steps=500):
    distance = (_noise(n, n) * 999).astype(np.int32) + 1
    for k in range(min(n, steps)):
        distance[:] = np.minimum(distance, distance[:, k, None] + distance[k, :])
    return distance


def correlation(n=1000, steps=3):
    data = _noise(2 * n, n // 2)
    for _ in range(steps):
        centred = (data - data.mean(axis=0)) / data.std(axis=0)
        matrix = centred.T @ centred / len(data)
        data = data + 0.01 * np.outer(centred @ matrix[0], matrix[1])
    return matrix


def gram_schmidt(n=300, steps=300):
    a = _noise(2 * n, n) + np.eye(2 * n, n) * n
    q = np.zeros_like(a)
    for k in range(min(n, steps)):
        q[:, k] = a[:, k] / np.sqrt(np.dot(a[:, k], a[:, k]))
        a[:, k + 1 :] -= np.outer(q[:, k], q[:, k] @ a[:, k + 1 :])
    return q


def radial_profile(n=1000, steps=40):
    x = np.linspace(-1, 1, n)
    radius = np.sqrt(x[:, None] ** 2 + x[None, :] ** 2)
    image = _noise(n, n) * np.exp(-radius)
    profile = np.zeros(steps)
    for ring in range(steps):
        profile[ring] = image[(radius >= ring / steps) & (radius < (ring + 1) / steps)].mean()
    return profile
