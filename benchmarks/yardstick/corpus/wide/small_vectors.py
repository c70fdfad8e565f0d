"""Graphics and mechanics, written with small vectors and matrices."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

Rows = mc.Array[np.float32, (None, 3)]


def _skin_vertices_inputs():
    n = 120001
    weights = uniform(3, (n, 4), 0.1, 1)
    skin = [integers(2, (n, 4), 0, 60, np.uint8), weights / weights.sum(1, keepdims=True)]
    return [uniform(1, (n, 3), -1, 1), *skin, uniform(4, (60, 3, 4), -1, 1), zeros((n, 3))], {"grid": n}


@workload(_skin_vertices_inputs)
def skin_vertices(rest: Rows, joints, weights, bones: mc.Array[np.float32, (None, 3, 4)], posed: Rows):
    """Linear blend skinning, with four bones a vertex."""
    i = mc.global_id(0)
    total = np.zeros(3, np.float32)
    for k in range(4):
        bone = bones[joints[i, k]]
        total += weights[i, k] * (bone[:, :3] @ rest[i] + bone[:, 3])
    posed[i] = total


def _spring_forces_inputs():
    n = 50001
    links = ((np.arange(n)[:, None] + (-224, -223, -2, -1, 1, 2, 223, 224)) % n).astype(np.int32)
    return [uniform(1, (n, 3)), uniform(2, (n, 3), -1, 1), links, uniform(3, (n, 8), 0.3, 0.8), zeros((n, 3))], {
        "grid": n
    }


@workload(_spring_forces_inputs)
def spring_forces(x: Rows, v: Rows, links, rest, force: Rows):
    """Gravity and the pull of damped springs on each point of a cloth."""
    i = mc.global_id(0)
    total = np.array((0, -9.8, 0), np.float32)
    for k in range(links.shape[1]):
        j = links[i, k]
        d = x[j] - x[i]
        length = np.linalg.norm(d)
        direction = d / length
        total += (50 * (length - rest[i, k]) + 0.3 * np.dot(v[j] - v[i], direction)) * direction
    force[i] = total


def _neo_hookean_stress_inputs():
    n = 60001
    return [np.eye(3) + uniform(1, (n, 3, 3), -0.2, 0.2, np.float64), 3.0, 7.0, zeros((n, 3, 3), np.float64)], {
        "grid": n
    }


@workload(_neo_hookean_stress_inputs)
def neo_hookean_stress(gradients: mc.Array[np.float64, (None, 3, 3)], mu, lam, stress):
    """The first Piola-Kirchhoff stress of each element, from its deformation gradient."""
    e = mc.global_id(0)
    f = gradients[e]
    inverse = np.linalg.inv(f).T
    stress[e] = mu * (f - inverse) + lam * math.log(np.linalg.det(f)) * inverse


def _shade_point_lights_inputs():
    shape = (181, 241, 3)
    normals = uniform(2, shape, -1, 1)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    lights = [uniform(3, (12, 3), 2, 5), uniform(4, (12, 3), 1, 9)]
    return [uniform(1, shape, -1, 1), normals, *lights, np.array((0, 1, 6), np.float32), zeros(shape)], {
        "grid": shape[:2]
    }


@workload(_shade_point_lights_inputs)
def shade_point_lights(points, normals, lights: Rows, colours: Rows, eye: mc.Array[np.float32, (3,)], image):
    """Deferred Blinn-Phong shading."""
    y, x = mc.global_id(0), mc.global_id(1)
    p, normal = points[y, x, :3], normals[y, x, :3]
    view = (eye - p) / np.linalg.norm(eye - p)
    colour = np.full(3, 0.02, np.float32)
    for k in range(len(lights)):
        distance = np.linalg.norm(lights[k] - p)
        light = (lights[k] - p) / distance
        diffuse = np.dot(normal, light)
        if diffuse > 0:
            half = (light + view) / np.linalg.norm(light + view)
            colour += colours[k] * (diffuse + max(np.dot(normal, half), 0.1) ** 8) / distance**2
    image[y, x] = colour


def _spin_precession_inputs():
    n = 8001
    spins = uniform(1, (n, 3), -1, 1)
    spins /= np.linalg.norm(spins, axis=1, keepdims=True)
    return [spins, uniform(2, (n, 3), -1, 1), np.float32(0.02), 50], {"grid": n}


@workload(_spin_precession_inputs)
def spin_precession(spins: Rows, fields: Rows, dt, steps):
    """Steps of the Landau-Lifshitz equation for spins with an easy axis along z."""
    i = mc.global_id(0)
    m = spins[i].copy()
    for _ in range(steps):
        field = fields[i] + np.array((0, 0, 0.5 * m[2]), np.float32)
        torque = np.cross(m, field)
        m -= dt * (torque + 0.1 * np.cross(m, torque))
        m /= np.linalg.norm(m)
    spins[i] = m
