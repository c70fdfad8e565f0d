"""`mc.vectorize` without a signature, against the function itself on NumPy's scalars."""

import copy
import dataclasses
import enum
import functools
import gc
import math
import pickle
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import manycore as mc
from manycore.runtime.traces import tracing
from tests.unit.ops.samples import BFLOAT16, assert_same, whole

SCALE = 2
TABLE = np.arange(10, 14, dtype=np.int32)


@mc.vectorize
def ramp(x, y):
    """Has a branch."""
    return x * 2 + y if x > 0 else y


@mc.vectorize
def both(a, b):
    return a + b, a > b


@mc.vectorize
def scaled(x):
    return x * SCALE


def expected_ramp(x, y):
    return np.where(x > 0, x * 2 + y, y)


@pytest.fixture
def in_python(monkeypatch):
    """A list that grows at each call that is left to Python."""
    names, dispatch = [], mc.Vectorized._dispatch

    def count(function, /, *args, **keywords):
        names.extend([] if tracing.is_tracing() else [function.__name__])
        return dispatch(function, *args, **keywords)

    monkeypatch.setattr(mc.Vectorized, "_dispatch", count)
    with mc.device("cpu"):
        yield names


def test_it_broadcasts_on_each_device(device):
    for first, second in [((5,), (5,)), ((3, 1), (4,)), ((2, 1, 3, 1), (2, 1, 2)), ((0, 3), (3,))]:
        x, y = whole(first), whole(second, seed=1)
        found = ramp(x, y, device=device)
        assert type(found) is np.ndarray
        assert_same(found, expected_ramp(x, y))
    found = ramp(mc.asarray(x := whole((4, 3)), device=device).T[::-1], 3)
    assert type(found) is mc.Array and found.device is device
    assert_same(found, expected_ramp(x.T[::-1], 3))


@pytest.mark.parametrize(
    ("function", "given", "result"),
    [
        (lambda x: x * 0.5, np.float32, np.float32),
        (lambda x: x * 0.5, BFLOAT16, BFLOAT16),
        (lambda x: x / 2, np.int8, np.float64),
        (lambda x: x + 1, np.uint8, np.uint8),
        (lambda x: x > 0, np.int32, bool),
        (lambda x: 1 if x > 0 else 0, np.float32, np.int64),
        (lambda x: 0 if x > 0 else x, np.float32, np.float32),
        (lambda x: x * 1j, np.float32, np.complex64),
    ],
)
def test_the_result_has_the_type_that_is_returned(function, given, result):
    x = whole(9, given) // 2
    assert_same(mc.vectorize(function)(x), np.array([function(each) for each in x], result))


def test_numbers_and_lists():
    assert repr(ramp(1, 2.5)) == "np.float64(4.5)"
    assert repr(ramp(np.array(1, np.int8), 2)) == "np.int8(4)"
    assert_same(ramp([1, -1], (5, 6)), [7, 6])
    assert_same(ramp(whole(3), np.float64(1)), expected_ramp(whole(3), np.float64(1)))


def test_the_options_are_a_kernels():
    assert mc.vectorize(float32=True)(lambda n: int(n) / 3)(np.arange(3)).dtype == np.float32
    with pytest.raises(mc.CompileError, match=r"`fastmath`.*True or False"):
        mc.vectorize(fastmath=1.5)


def test_a_tuple_gives_a_tuple_of_its_class(device):
    class Parts(NamedTuple):
        half: int
        rest: int

    x = whole((2, 3), np.int32)
    for _ in range(2):
        parts = mc.vectorize(lambda n: Parts(n // 2, n % 2))(mc.asarray(x, device=device))
        assert_same(parts.half, x // 2)
        assert_same(parts.rest, x % 2)


def test_keywords_are_broadcast_and_defaults_are_not():
    @mc.vectorize
    def horner(x, terms=(1, 2), gain=1, *, shift=0):
        return (terms[0] * x + terms[1]) * gain + shift

    x = whole(4)
    for _ in range(2):
        assert_same(horner(x=x), x + 2)
        assert_same(horner(x, shift=x[:, None], gain=3), (x + 2) * 3 + x[:, None])
    with pytest.raises(mc.LaunchError, match=r"don't fit horner\(x, terms.*'bias'"):
        horner(x, bias=1)


def test_functions_strings_and_none_pass_whole():
    @mc.vectorize
    def act(x, function, mode, bias):
        return function(x) * (2 if mode == "double" else 1) + (0 if bias is None else bias)

    x = whole(4)
    assert_same(act(x, abs, "double", None), abs(x) * 2)
    assert_same(act(x, lambda v: -v, "", x), x * 0)


class Sign(enum.IntEnum):
    PLUS = 0
    MINUS = 1


@dataclasses.dataclass
class Curve:
    gain: float
    table: np.ndarray

    @mc.vectorize
    def at(self, k, sign=Sign.PLUS):
        return self.table[k] * (self.gain if sign is Sign.PLUS else -self.gain)


def test_objects_and_members_pass_whole(device):
    curve, backwards = Curve(2, np.arange(100, dtype=np.int32)), np.arange(100, dtype=np.int32)[::-1]
    for sign in Sign:
        assert_same(curve.at(backwards, sign, device=device), backwards * (2 - 4 * int(sign)))
    curve.at(backwards, out=curve.table, device=device)
    assert_same(curve.table, backwards * 2)
    curve.gain, curve.table = 0.5, np.float32([1, 2])
    assert_same(curve.at(np.int32([1, 0]), device=device), np.float32([1, 0.5]))


def test_records_and_times_are_elements(device):
    points = np.array([(1, 2), (3, 4)], [("x", np.float32), ("y", np.int32)])
    days, lags = np.array(["2024-02-28", "NaT"], "M8[D]"), np.array([[1], [48]], "m8[h]")
    gap, later = mc.vectorize(lambda p: p["x"] - np.float32(p["y"])), mc.vectorize(lambda day, lag: day + lag)
    for place in (np.array, functools.partial(mc.asarray, device=device)) * 2:
        assert_same(gap(place(points), device=device), np.float32([-1, -1]))
    for out in (None, None, np.zeros((2, 2), "M8[h]")) if device.has("int64") else ():
        np.testing.assert_array_equal(later(days, lags, out=out, device=device), days + lags, strict=True)
    with pytest.raises(mc.LaunchError, match=r"room for a result of datetime64\[h\]"):
        later(days, lags, out=np.zeros((2, 2)), device=device)


@pytest.mark.parametrize("function", [math.fabs, np.abs, functools.partial(max, 0), mc.vectorize(lambda x: -x)])
def test_any_helper_can_be_vectorized(function):
    assert_same(mc.vectorize(function)(np.array([-1.0, 2])), [function(-1.0), function(2.0)])


def test_out(device):
    x = whole(6)
    for _ in range(2):
        array = mc.asarray(x, device=device)
        assert ramp(array, 1, out=array) is array
        assert_same(array, once := expected_ramp(x, 1))
        ramp(array[:-1], 0, out=array[1:])
        assert_same(array[1:], expected_ramp(once[:-1], 0))
    assert_same(ramp(x, 1, out=np.zeros((2, 12), np.float16)[:, ::2], device=device), np.float16([once, once]))


def test_several_outs():
    x, y = whole(5), whole(5, seed=1)
    a, b, signs = x.copy(), y.copy(), np.zeros(5, bool)
    assert both(a, b, out=(a, signs))[1] is signs
    assert_same(a, x + y)
    assert_same(signs, x > y)
    assert_same(both(x, y, out=(None, b))[0], x + y)
    assert_same(b, np.float32(x > y))
    pairs = np.zeros((5, 2), np.float32)
    mc.vectorize(lambda p, q: (q, p))(x, y, out=tuple(pairs.T))
    assert_same(pairs.T, [y, x])


def test_out_may_be_a_global_that_the_function_reads(monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", table := np.arange(100, dtype=np.int32))
    mc.vectorize(lambda k: TABLE[k])(np.arange(100)[::-1], out=table)
    assert_same(table, np.arange(100, dtype=np.int32)[::-1])


def test_warm_calls_run_no_python(in_python):
    function = mc.vectorize(ramp.function)
    for n in range(2, 30):
        x = whole(n)
        assert_same(function(x, n / 2), expected_ramp(x, n / 2))
        assert_same(function(mc.asarray(x), n, out=mc.empty(n, np.float32), device="cpu"), expected_ramp(x, n))
    assert len(in_python) == 2


def test_a_changed_global_is_noticed_even_where_it_changes_the_type(in_python, monkeypatch):
    x, function = whole(4, np.int32), mc.vectorize(scaled.function)
    for scale in (2, 2, 2.5, 2, np.int64(3), 2.5, *range(5, 30), 1j, 7):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert_same(function(x), x * scale)
    assert len(in_python) < 10
    for scale in (2, 2, 2.5):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert_same(function(x[:0]), x[:0] * scale)


def test_a_global_array_may_be_replaced(in_python, monkeypatch):
    look_up = mc.vectorize(lambda k: TABLE[k])
    for table in (TABLE, TABLE + 1, TABLE / 4, TABLE / 8, TABLE):
        monkeypatch.setitem(globals(), "TABLE", table)
        assert_same(look_up(np.array([3, 0])), table[[3, 0]])
    assert len(in_python) <= 3


def test_device_is_heeded_at_every_call():
    x = whole(3)
    for spec in ("cpu", "debug", mc.device("debug"), "cpu") * 2:
        ramp(x, x, device=spec)
        with mc.profile() as profile:
            ramp(x, x, device=spec)
        assert [(each.name, each.device) for each in profile.records if each.kind == "kernel"] == [("ramp", str(spec))]


def test_no_array_outlives_a_call():
    gc.disable()
    try:
        x = mc.zeros(3, device="cpu")
        references = [weakref.ref(x), weakref.ref(ramp(x, [1, 2, 3])), weakref.ref(ramp(x, [1, 2, 3], out=x))]
        del x
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_no_closure_or_object_outlives_a_call():
    def reader(table):
        return lambda k: table[k]

    apply, tables = mc.vectorize(lambda k, function: function(k)), [np.arange(3), np.arange(3.0)]
    assert_same(apply([2, 1], reader(tables[0])), [2, 1])
    assert_same(Curve(1, tables[1]).at([2, 1]), [2.0, 1.0])
    references = list(map(weakref.ref, tables))
    del tables
    gc.collect()
    assert [reference() for reference in references] == [None] * 2


def test_a_graph_records_it(device):
    x = mc.asarray(whole(5), device=device)
    with mc.capture(device) as graph:
        total, _ = both(x, 1)
        scaled(total, out=x)
    graph.replay(times=2)
    assert_same(x, ((whole(5) + 1) * 2 + 1) * 2)


def test_it_is_like_a_function():
    assert (ramp.__name__, ramp.__doc__, repr(ramp)) == ("ramp", "Has a branch.", "<Vectorized ramp>")
    assert ramp.function(1, 2) == 4
    assert pickle.loads(pickle.dumps(ramp)) is ramp is copy.deepcopy(ramp)


def test_a_local_one_pickles_by_value_alone_and_in_a_kernel():
    offset = 5

    @mc.vectorize(signature="(n)->()", float32=True)
    def first(row):
        return float(row[0]) + offset

    @mc.kernel
    def fill(x, out):
        out[mc.global_id(0)] = first(x[mc.global_id(0)])

    x, out = whole((3, 2), np.int32), np.zeros(3, np.float32)
    pickle.loads(pickle.dumps(fill))(x, out, grid=3)
    assert_same(out, np.float32(x[:, 0] + 5))
    assert_same(pickle.loads(pickle.dumps(first))(x), out)


def test_a_fault_shows_only_the_users_line(device):
    @mc.vectorize
    def share(total, parts):
        return total // parts

    with pytest.raises(mc.KernelError) as caught:
        share(np.int32(6), np.int32([1, 2, 0]), device=device)
    message = str(caught.value)
    assert "in kernel share, work-item 2" in message and "total // parts" in message and message.count("File") == 1


def test_a_function_that_always_raises_gives_its_own_error():
    def refuse(x):
        raise ValueError("not this")

    with pytest.raises(mc.KernelError, match="not this"):
        mc.vectorize(refuse)(whole(3))


class Halves(NamedTuple):
    low: int
    high: int


@mc.vectorize
def halves(n):
    return Halves(n % 16, n // 16)


def test_in_a_kernel_it_maps_slices_and_lists(device):
    @mc.kernel
    def swap(x):
        parts = halves(x[:-2])
        x[:-2] = parts.low * 16 + parts.high
        x[-2:] = halves([x[-1], x[-2]]).high

    x = np.int32([0x12, 0x34, 0x56, 0x78])
    swap(x, grid=1, device=device)
    assert_same(x, np.int32([0x21, 0x43, 7, 5]))


@mc.vectorize
def loud(x, function=abs):
    print(x)
    return x, function(x)


@pytest.mark.parametrize("use", [lambda x: loud(x), lambda x: loud(x, lambda v: v)])
def test_a_kernel_never_repeats_or_loses_an_effect(use):
    @mc.kernel
    def call(x):
        use(x)

    with pytest.raises(mc.CompileError, match=r"(?s)a long array.*Loop over the elements"):
        call(whole(3), grid=1)


def nothing(x):
    pass


@pytest.mark.parametrize(
    ("function", "says"),
    [
        (nothing, "nothing returns None.*test_vectorize.py"),
        (lambda x: (), "returns 0 values"),
        (lambda x: ((x, x), x), "returns a tuple of 2"),
        (lambda x: np.array((x, x)), "returns a 1-D array.*signature"),
        (lambda x: x + mc.global_id(0), "no grid or group, so it can't use mc.global_id"),
        (lambda x: mc.group_sum(x), "can't use mc.group_sum"),
        (lambda x: x.upper(), r"has no attribute `upper`[^\n]*\n  in kernel <lambda>\n[^\n]*test_vectorize.py"),
    ],
)
def test_what_is_no_function_of_elements_is_refused(function, says):
    with pytest.raises(mc.CompileError, match=f"(?s){says}"):
        mc.vectorize(function)(whole(3))


@pytest.mark.parametrize("given", [["float32(float32)"], mc.kernel(nothing)])
def test_it_takes_only_functions(given):
    with pytest.raises(mc.CompileError, match="takes a function that returns its result"):
        mc.vectorize(given)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: ramp(whole(3), whole(4)), r"ramp needs shapes that broadcast together, but `x` is float32 \(3,\)"),
        (lambda: ramp(whole(3), 1, out=whole(4)), r"room for a result of float32 \(3,\)"),
        (lambda: ramp(whole(3), 1, out=whole(3, int)), "room for a result of float32"),
        (lambda: ramp(whole(3), 1, out=[]), "`out` of ramp must be an array"),
        (lambda: both(whole(3), 1, out=whole(3)), "both gives 2 results, and `out` has 1"),
        (lambda: ramp(mc.zeros(3, device="cpu"), 1, device="debug"), "to run on debug, but an array is on cpu"),
        (lambda: ramp(np.zeros(3, object), 1), "object"),
        (lambda: mc.vectorize(lambda x, out=1: x + out)(whole(3), out=whole(3)), "could mean its own parameter"),
        (lambda: ramp(whole(3), 2**70), "64 bits"),
    ],
)
def test_bad_arguments(call, says):
    with pytest.raises(mc.LaunchError, match=says):
        call()


def test_tensors_give_tensors(torch, in_python):
    x = whole(4)
    for _ in range(3):
        in_python.clear()
        assert type(ramp(x, x)) is np.ndarray
        assert type(ramp(torch.tensor(x), mc.asarray(x))) is mc.Array
        total, signs = both(torch.tensor(x), x[::-1].copy())
        assert torch.equal(total, torch.tensor(x + x[::-1])) and signs.dtype is torch.bool
        assert torch.equal(ramp(torch.tensor(x), x), torch.tensor(expected_ramp(x, x)))
        assert torch.equal(scaled(torch.tensor(3, dtype=torch.bfloat16)), torch.tensor(6, dtype=torch.bfloat16))
    assert not in_python
    with pytest.raises(mc.LaunchError, match="gradient"):
        ramp(torch.tensor(x).requires_grad_(), x)


def test_a_function_without_a_module(tmp_path):
    path, names = tmp_path / "loose.py", {}
    path.write_text("def twice(x):\n    return 2 * x\n")
    exec(compile(path.read_text(), str(path), "exec"), names)
    assert mc.vectorize(names["twice"])(np.arange(3), device="cpu").tolist() == [0, 2, 4]
