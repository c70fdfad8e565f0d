"""Structured arrays, and NamedTuples with methods and operators."""

from typing import Any, NamedTuple

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, between, blank, noise


def particles(layout):
    align = layout == "aligned"
    tag = np.dtype([("kind", np.uint8), ("count", np.int32)], align=align)
    made = np.zeros(2 * LINE, np.dtype([("tag", tag), ("mass", np.float32), ("at", np.float32, 3)], align=align))
    made["tag"]["kind"], made["tag"]["count"] = between(0, 3, 2 * LINE), between(-9, 9, 2 * LINE)
    made["mass"], made["at"] = noise(np.float32, 2 * LINE), noise(np.float32, (2 * LINE, 3))
    return made


def advance(state, out):
    i = mc.global_id(0)
    p, q = state[i], state[i + LINE]
    before = p.copy()
    p["at"] += p["mass"] * q["at"]
    p["tag"]["count"] += p["tag"]["kind"]
    state["mass"][i] *= 2
    heavier = p if p["mass"] > q["mass"] else q
    heavier["tag"] = (7, i)
    tag, mass, at = heavier
    out[i] = at * mass + before["at"]
    if tag["count"] % 3 == 0:
        state[i + LINE] = before


@case(each=("aligned", "packed"))
def structured_arrays(trial, layout):
    trial.agrees(advance, particles(layout), blank((LINE, 3), np.float32), grid=LINE)


def tally(state, totals):
    p = state[mc.global_id(0)]
    mc.atomic_add(totals["tag"]["count"], p["tag"]["kind"], p["tag"]["count"])


@case()
def fields_are_arrays(trial):
    trial.agrees(tally, particles("packed")[::-2], particles("aligned")[:3], grid=LINE)
    trial.faults(tally, particles("packed")[:9], particles("aligned"), grid=10, item=9, says=["index 9", "`state`"])


class Pair(NamedTuple):
    x: Any
    y: Any

    __array_ufunc__ = None

    def __add__(self, other):
        return Pair(self.x + other.x, self.y + other.y)

    def __mul__(self, other):
        if isinstance(other, Pair):
            return NotImplemented
        return Pair(self.x * other, self.y * other)

    __rmul__ = __mul__

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return max(abs(self.x), abs(self.y), 0.1)

    def __lt__(self, other):
        return abs(self) < abs(other)

    @property
    def turned(self):
        return Pair(-self.y, self.x)


class Rays(NamedTuple):
    origin: mc.Array[np.float32, (None, 3)]
    direction: Any

    def at(self, i, t):
        return self.origin[i] + t * self.direction


def pairs(x, ray, out):
    i = mc.global_id(0)
    a, total = Pair(x[i], x[-1 - i]), Pair(0.1, 0.0)
    for k in range(i % 4):
        total += x[k] * a.turned + -a * 0.3
    out[i, :3] = total @ a, abs(total), a < total
    out[i, 3:] = ray._replace(direction=np.array((*a, total.x))).at(i, a.y)


@case()
def named_tuples_have_operators(trial):
    ray = Rays(noise(np.float32, (LINE, 3), 1), None)
    trial.agrees(pairs, noise(np.float32, LINE), ray, blank((LINE, 6), np.float32), grid=LINE)
