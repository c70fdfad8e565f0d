"""Objects and enumerations as arguments, and kernels that are methods."""

import enum
import functools
import gc
import pickle
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import pytest

import manycore as mc
from manycore.compiler import frontend

ON_HOST = pytest.mark.parametrize("where", ["cpu", "debug"])


class Mode(enum.Enum):
    ADD = "+"
    SCALE = "*"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Solver:
    offset = 1

    def __init__(self, u, dt=0.5):
        self.u, self.dt, self.mode = u, dt, Mode.ADD
        self.log, self.unused, self.me = [], np.zeros(2, object), self

    @property
    def half(self):
        return self.dt / 2

    def change(self, value):
        return value + self.half * self.offset if self.mode == Mode.ADD else value * self.me.dt

    def negate(self, value):
        return -value

    @staticmethod
    def index():
        return mc.global_id(0)

    @mc.kernel
    def step(self, times=1):
        for _ in range(times):
            self.u[self.index()] = self.change(self.u[self.index()])

    def __call__(self):
        self.step(grid=len(self.u))


def run(function, *arguments, where="cpu", count=1):
    out = np.zeros(count)
    mc.kernel(function)(out, *arguments, grid=1, device=where)
    return out.tolist()


def test_each_launch_sees_the_attributes_as_they_are(device):
    solver = Solver(mc.zeros(3, np.float32, device=device))
    solver()
    solver.dt = 2
    solver.step(times=2, grid=3)
    assert solver.u.numpy().tolist() == [2.25] * 3
    solver.u, solver.offset = mc.ones(2, np.int32, device=device), 3
    solver.dt = np.float32(2)
    solver()
    solver.mode = Mode.SCALE
    solver()
    solver.change = solver.negate
    solver()
    assert solver.u.numpy().tolist() == [-8] * 2


def test_instances_share_a_plan_and_the_native_path(monkeypatch):
    @dataclass
    class Body:
        mass: float
        inner: Any
        size: mc.Const[int] = 2

        def heavy(self):
            return self.mass + mc.local(self.size, np.int32).size

    @mc.kernel
    def weigh(out, bodies):
        out[0] = bodies[0].heavy() + bodies[1].inner.x[0]

    calls, translate = [], frontend.translate
    monkeypatch.setattr(frontend, "translate", lambda *given, **named: calls.append(1) or translate(*given, **named))
    out = np.zeros(1)
    for n in range(3):
        inner = SimpleNamespace(x=np.full(1, 10.0 * n))
        weigh(out, (Body(n + 0.5, inner), Body(0.0, inner)), grid=1)
        assert out[0] == 11 * n + 2.5
        monkeypatch.setattr(mc.Kernel, "_launch", None)
    assert len(calls) == 2


def test_a_kernel_keeps_no_object_alive():
    solver = Solver(np.zeros(2))
    solver()
    held = weakref.ref(solver), weakref.ref(solver.u)
    del solver
    gc.collect()
    assert [each() for each in held] == [None, None]


@pytest.mark.parametrize("misses", [False, True])
def test_the_native_path_leaks_no_reference(misses, monkeypatch):
    @dataclass
    class Holder:
        parts: Any
        size: mc.Const[int]

        def first(self):
            return self.parts[0].x[0]

    @mc.kernel
    def read(out, holder, scale=1.5):
        out[0] = holder.first() * holder.size * scale + holder.parts[1].x[0]

    out, x = np.zeros(1), np.ones(1)
    holder = Holder((SimpleNamespace(x=x), SimpleNamespace(x=x)), 12345)
    read(out, holder, grid=1)
    slow = []
    monkeypatch.setattr(mc.Kernel, "_launch", lambda *given, **named: slow.append(1))
    if misses:
        del holder.parts[1].x
    layout = read._warm[3][1][Holder]
    watched = [out, x, holder, holder.parts, *holder.parts, holder.size, Holder.first, layout, layout.packed]
    before = list(map(sys.getrefcount, watched))
    for _ in range(50):
        read(out, holder, 2.5, grid=1)
        read(out, holder=holder, grid=1)
    assert list(map(sys.getrefcount, watched)) == before
    assert len(slow) == 100 * misses


@ON_HOST
def test_subclasses_and_special_methods(where):
    class Scale:
        __array_ufunc__ = None

        def __init__(self, factor):
            self.factor = factor

        def __mul__(self, other):
            return self.factor * other

        __rmul__ = __mul__

        def __lt__(self, other):
            return self.factor < other.factor

        def __len__(self):
            return 3

        def __getitem__(self, index):
            return self.factor + index

        @functools.cached_property
        def table(self):
            return np.array(list(range(4)))

        def name(self):
            return 1

    class Other(Scale):
        def name(self):
            return 2

    def use(out, a, b, plain):
        table = a.table
        out[:4] = np.float32(2) * a, b * 3, a > b, len(a)
        out[4:8] = a[1], table[3], b.name(), isinstance(b, Scale) and type(b) is Other
        out[8:] = bool(a), bool(plain), a is None

    found = run(use, Scale(1.5), Other(1), SimpleNamespace(), where=where, count=11)
    assert found == [3, 3, 1, 3, 2.5, 3, 2, 1, 1, 1, 0]


@ON_HOST
def test_a_property_may_take_the_place_of_an_attribute(where):
    class Gauge:
        level = 1

    @mc.kernel
    def read(out, gauge):
        out[0] = 5
        out[1] = gauge.level

    gauge = Gauge()
    gauge.out = np.zeros(2)
    read(gauge.out, gauge, grid=1, device=where)
    Gauge.level, gauge.out[:] = property(lambda self: self.out[0]), 0
    read(gauge.out, gauge, grid=1, device=where)
    assert gauge.out[1] == 5


class First:
    def __get__(self, instance, owner):
        return instance.u[0]


class ByDescriptor(SimpleNamespace):
    first = First()


class ByCache(SimpleNamespace):
    @functools.cached_property
    def first(self):
        return self.u[0]


class ByFallback(SimpleNamespace):
    def __getattr__(self, name):
        return self.u[0] if name == "first" else object.__getattribute__(self, name)


def reads_then_writes(p):
    first = p.first
    p.u[1] = p.first + 1
    for k in range(2, len(p.u)):
        p.u[k] = first


def writes_then_reads(p):
    p.u[0] = 5
    p.u[1] = p.first


def reads_in_a_loop(p):
    for _ in range(len(p.u)):
        p.u[0] = p.first + 1


@ON_HOST
@pytest.mark.parametrize("cls", [ByDescriptor, ByCache, ByFallback])
def test_what_the_host_computes_must_be_read_before_any_store(cls, where):
    mc.kernel(reads_then_writes)(p := cls(u=np.array([3, 0, 0])), grid=1, device=where)
    assert p.u.tolist() == [3, 4, 3]
    for function in (writes_then_reads, reads_in_a_loop):
        with pytest.raises(mc.CompileError, match=r"(?s)`p\.first` is computed before the launch.*= p\.first"):
            mc.kernel(function)(p, grid=1, device=where)


def test_an_attribute_may_come_to_be_computed():
    class Plain(SimpleNamespace):
        pass

    for cls in (ByFallback, Plain):
        kernel, p = mc.kernel(writes_then_reads), cls(u=np.zeros(2), first=np.float64(7))
        for _ in range(2):
            kernel(p, grid=1)
        assert p.u.tolist() == [5, 7]
        del p.first
        Plain.first = First() if cls is Plain else None
        with pytest.raises(mc.CompileError, match="computed before the launch"):
            kernel(p, grid=1)


def test_only_methods_are_bound():
    class Holder:
        factor = 3

        @mc.kernel
        def plain(out):
            out[0] += 1

        @classmethod
        @mc.kernel
        def of_class(cls, out):
            out[0] *= cls.factor

    out = np.zeros(1)
    Holder().plain(out, grid=1)
    Holder().of_class(out, grid=1)
    assert out[0] == 3
    assert "store [buffer0]" in Solver.step.inspect(Solver(out), grid=1).ir


@ON_HOST
def test_members_of_enumerations(where):
    def use(out, mode, access):
        out[:4] = mode is Mode.ADD, mode in (Mode.SCALE,), mode.value == "+", mode.name == "SCALE"
        out[4:] = Access.READ in access, bool(access & Access.WRITE), (~access).value, bool(mode)

    assert run(use, Mode.ADD, Access.READ, where=where, count=8) == [1, 0, 1, 0, 1, 0, 2, 1]
    assert run(use, Mode.SCALE, Access.READ | Access.WRITE, where=where, count=8) == [0, 1, 0, 1, 1, 1, 0, 1]


@ON_HOST
def test_a_vectorized_function_takes_members(where):
    @mc.vectorize
    def apply(x, mode):
        return x + 3 if mode is Mode.ADD else x * 3

    assert [apply(np.full(2, 2), mode, device=where)[0] for mode in [*Mode] * 3] == [5, 6] * 3


def test_a_graph_keeps_the_attributes_of_its_capture(device):
    solver = Solver(u := mc.zeros(2, np.float32, device=device))
    with mc.capture() as graph:
        solver()
    solver.dt, solver.u = 100.0, None
    graph.replay(times=4)
    assert u.numpy().tolist() == [1, 1]


@ON_HOST
def test_a_class_that_gains_a_length_changes_its_truth(where):
    class Box:
        pass

    @mc.kernel
    def truth(out, box):
        out[0] = bool(box)

    truth(out := np.zeros(1), Box(), grid=1, device=where)
    assert out[0] == 1
    Box.__len__ = lambda self: 0
    truth(out, Box(), grid=1, device=where)
    assert out[0] == 0


def test_what_a_class_would_intercept_is_refused():
    class Pair(Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return (1, 2)[index]

        def __getattribute__(self, name):
            return 7 if name == "first" else super().__getattribute__(name)

        @property
        def first(self):
            return 1

    @mc.kernel
    def matches(out, pair):
        match pair:
            case [_, _]:
                out[0] = 1

    @mc.kernel
    def reads(out, pair):
        out[0] = pair.first

    for kernel, says in [(matches, "a sequence pattern can't take a Pair"), (reads, "__getattribute__")]:
        with pytest.raises(mc.CompileError, match=says):
            kernel(np.zeros(1), Pair(), grid=1)


@ON_HOST
def test_a_class_with_a_kernel_is_pickled_by_value(where):
    class Sign(enum.Enum):
        UP = 1

    @dataclass
    class Counter:
        counts: Any
        sign: Sign

        @mc.kernel
        def count(self):
            self.counts[0] += isinstance(self, Counter) + (self.sign is Sign.UP)

    method = pickle.loads(cloudpickle.dumps(Counter(np.zeros(1), Sign.UP).count))
    method(grid=1, device=where)
    method(grid=1, device=where)
    assert method.__self__.counts[0] == 4


@dataclass
class Point:
    x: Any = 1.0
    y: Any = 2.0


ORIGIN = Point()


def reads_x(out, p):
    out[0] = p.x


def misspells(out, p):
    out[0] = p.z


def assigns(out, p):
    p.x = 1


def unpacks(out, p):
    out[0], _ = p


def compares(out, p):
    out[0] = p == p


def identifies(out, p):
    out[0] = p is ORIGIN


def indexes(out, p):
    out[0] = p[0]


def asks_its_base(out, p):
    out[0] = super(Point, p).x


def walks(out, p):
    while out[0] < 3:
        out[0] += p.y
        p = p.x


@pytest.mark.parametrize(
    ("function", "point", "says"),
    [
        (reads_x, Point([1]), r"(?s)`p.x` can't be read: a kernel can't take a list.*out\[0\] = p.x.*Pass a tuple"),
        (reads_x, Point(2**70), "must fit in 64 bits"),
        (reads_x, Point(np.zeros(1, object)), "can't work on the dtype object"),
        (misspells, ORIGIN, "'Point' object has no attribute 'z'"),
        (assigns, ORIGIN, "can't assign to an attribute"),
        (unpacks, ORIGIN, "can't iterate over a Point"),
        (compares, ORIGIN, "Point.__eq__ is generated"),
        (identifies, ORIGIN, "`is` can't compare a Point"),
        (indexes, ORIGIN, "can't index a Point"),
        (asks_its_base, ORIGIN, r"Base\.method\(self"),
        (walks, Point(Point(None)), "`p` can't be read here"),
    ],
)
def test_refusals(function, point, says):
    with pytest.raises(mc.CompileError, match=says):
        run(function, point)


def test_launch_errors_name_the_attribute():
    solver = Solver(np.broadcast_to(0.0, 2))
    with pytest.raises(mc.LaunchError, match=r"writes `self\.u`"):
        solver()
    with pytest.raises(mc.LaunchError, match="can't take a Fraction"):
        run(reads_x, Fraction(1, 2))


def test_attributes_without_end_are_refused():
    class Restless:
        def __getattr__(self, name):
            if name != "x":
                raise AttributeError(name)
            return type("Fresh", (), {"x": 1})()

    def reads_twice(out, p):
        out[0] = p.x.x

    with pytest.raises(mc.LaunchError, match="another class each time"):
        run(reads_twice, Restless())
    ring = Point()
    ring.x = ring
    with pytest.raises(mc.LaunchError, match="objects may be nested at most"):
        run(walks, ring)


def test_an_attribute_may_go_and_come_back():
    kernel, point, out = mc.kernel(reads_x), SimpleNamespace(x=1.0), np.zeros(1)
    kernel(out, point, grid=1)
    del point.x
    with pytest.raises(mc.CompileError, match="no attribute 'x'"):
        kernel(out, point, grid=1)
    point.x = 5.0
    kernel(out, point, grid=1)
    assert out[0] == 5
