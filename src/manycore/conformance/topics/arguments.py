"""Objects, enumerations, lone records and times as arguments."""

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

import manycore as mc
from manycore.conformance.catalogue import case
from manycore.conformance.values import LINE, between, blank, noise

NAT = -(2**63)


class Edge(enum.Enum):
    CLAMP = "clamp"
    WRAP = "wrap"


@dataclass(frozen=True, slots=True)
class Spring:
    stiffness: Any
    rest: Any

    def force(self, length):
        return self.stiffness * (self.rest - length)


@dataclass
class Chain:
    x: Any
    force: Any
    soft: Spring
    stiff: Spring
    edge: Edge
    reach: mc.Const[int]
    notes: Any = None

    @property
    def count(self):
        return len(self.x)

    def at(self, i):
        return self.x[i % self.count] if self.edge is Edge.WRAP else self.x[min(i, self.count - 1)]

    def pull(self):
        i = mc.global_id(0)
        lengths = mc.local(self.reach, np.float32)
        for k in range(self.reach):
            lengths[k] = self.at(i + k + 1) - self.x[i]
        spring = self.soft if lengths[0] < 0 else self.stiff
        self.force[i] = spring.force(lengths.sum()) + self.stiff.rest


@case(each=("clamp", "wrap"))
def objects(trial, edge):
    springs = Spring(0.5, np.float32(1)), Spring(np.float32(3), 2)
    chain = Chain(noise(np.float32, LINE), blank(LINE, np.float32), *springs, Edge(edge), 3, notes=[{}])
    trial.agrees(Chain.pull, chain, grid=LINE)
    chain.soft, chain.x = Spring(0.25, np.float32(-1)), noise(np.float32, LINE, 1)
    trial.agrees(Chain.pull, chain, grid=LINE)


def attract(source, x, out):
    i = mc.global_id(0)
    mass, at, _ = source
    out[i] = mass * (at - x[i]) + source["mass"]


def count_use(source):
    source["tag"]["uses"] += 1


@case()
def a_lone_record(trial):
    bodies = np.zeros(2, [("mass", np.float32), ("at", np.float32, 3), ("tag", [("uses", np.int32)])])
    bodies[1] = 2, (1, 2, 3), (5,)
    x, out = noise(np.float32, (LINE, 3)), blank((LINE, 3), np.float32)
    trial.agrees(attract, bodies[1], x, out, grid=LINE)
    trial.launch(count_use, bodies[1], grid=1)
    trial.same(bodies["tag"]["uses"], [0, 6])


def times(dtype, reach, seed=0):
    counts = np.random.default_rng(seed).integers(-reach, reach, LINE)
    counts[seed::7], counts[seed + 1 :: 11] = NAT, 0
    return counts.view(dtype)


def intervals(start, stop, step, n, spans, flags):
    i = mc.global_id(0)
    span = stop[i] - start[i]
    spans[i, 0], spans[i, 1], spans[i, 2] = abs(span) + step[i], -span * n[i], span // n[i]
    spans[i, 3], spans[i, 4] = span % step[i], np.maximum(span, step[i]) - np.timedelta64(n[i], "h")
    spans[i, 5] = max(span, np.timedelta64(5, "s"), 2 * span) if span else np.timedelta64("NaT", "s")
    spans[i, 5] += step[i]
    flags[i, :4] = span // step[i], start[i] < stop[i], span >= step[i], span != span
    flags[i, 4:] = np.isnat(span), start[i] + span == stop[i]


@case(needs="int64")
def time_arithmetic(trial):
    start, stop, step = times("M8[D]", 20_000), times("M8[s]", 10**9, 1), times("m8[5m]", 9000, 2)
    spans, flags = np.zeros((LINE, 6), "m8[s]"), blank((LINE, 6), np.int64)
    trial.agrees(intervals, start, stop, step, between(-3, 4, LINE), spans, flags, grid=LINE)


def calendar(when, since, months, days, latest):
    i = mc.global_id(0)
    months[i] = when[i]
    days[i] = when[i].astype("datetime64[Y]") + np.timedelta64(2, "M")
    best = since
    for time in when[i : i + 3]:
        if time > best:
            best = time
    latest[i] = best.astype(np.int64)


@case(needs="int64")
def time_units(trial):
    months, days, since = np.zeros(LINE, "M8[M]"), np.zeros(LINE, "M8[D]"), np.datetime64("1960-02-29", "ms")
    trial.agrees(calendar, times("M8[ms]", 10**14), since, months, days, blank(LINE, np.int64), grid=LINE)


def gaps(when, limit, spans, counts):
    i = mc.global_id(0)
    gap = when[i, 1:] - when[i, :-1]
    spans[i] = np.maximum(abs(gap), limit)
    spans[i, 1:] -= spans[i, :-1] * 2
    late = when[i][when[i] > when[i, 0]]
    counts[i] = (gap < limit).sum(), np.isnat(gap).sum(), len(late), when[i].astype("M8[Y]").astype(np.int32).max()


@case(needs="int64")
def whole_arrays_of_times(trial):
    when = np.stack([times("M8[h]", 10**6, seed) for seed in range(5)], axis=1)
    spans, counts = np.zeros((LINE, 4), "m8[m]"), blank((LINE, 4), np.int64)
    trial.agrees(gaps, when, np.timedelta64(3, "W"), spans, counts, grid=LINE)


def postpone(tasks, model, done):
    i = mc.global_id(0)
    task = tasks[i]
    due, _ = task
    task["due"] += model["waits"][1] + task["waits"][0]
    task["waits"] = task["waits"][::-1]
    done[i] = task
    done["waits"][i, 0] = task["due"] - due


@case(needs="int64")
def times_in_records(trial):
    tasks = np.zeros(LINE, [("due", "M8[D]"), ("waits", "m8[h]", 2)])
    tasks["due"], tasks["waits"] = times("M8[D]", 9000), times("m8[h]", 99, 1)[:, None] + np.arange(2)
    model, done = tasks[3].copy(), np.zeros(LINE, [("due", "M8[s]"), ("waits", "m8[m]", 2)])
    due, expected = tasks["due"].copy(), done.copy()
    expected["due"] = (due + model["waits"][1] + tasks["waits"][:, 0]).astype(due.dtype)
    expected["waits"] = np.stack([expected["due"] - due, tasks["waits"][:, 0]], axis=1)
    trial.launch(postpone, tasks, model, done, grid=LINE)
    trial.same(done.view(np.int64), expected.view(np.int64))


def scaled(span, factor, out, ratio):
    i = mc.global_id(0)
    out[i, 0], out[i, 1] = factor[i] * span[i], span[i] / factor[i]
    ratio[i] = span[i] / np.timedelta64(4, "ms")


@case(needs="float64 int64")
def times_and_floats(trial):
    factor = np.resize([0.5, -0.25, 0.0, np.nan, np.inf, 4.0], LINE)
    trial.agrees(scaled, times("m8[ms]", 10**9), factor, np.zeros((LINE, 2), "m8[ms]"), blank(LINE, float), grid=LINE)
