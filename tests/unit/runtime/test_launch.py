import enum
import gc
import sys
import threading
import tracemalloc
import weakref
from array import array as buffer_array
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import manycore as mc
from manycore.compiler.signature import DISJOINT_WORD


@mc.kernel
def saxpy(a, x, y):
    i = mc.global_id(0)
    y[i] += a * x[i]


@mc.kernel
def move(source, target):
    i, j = mc.global_id(0), mc.global_id(1)
    target[i, j] = source[i, j]


@mc.kernel
def put(out, value):
    out[mc.global_id(0)] = value


def test_host_arrays_are_done_on_return(device):
    x, y = np.arange(100, dtype=np.float32), np.ones(100, np.float32)
    for _ in range(2):
        saxpy(2.0, x, y, grid=100, device=device)
    assert_array_equal(y, 1 + 4 * x)


def test_device_arrays_choose_the_device_and_mix_with_host_arrays(device):
    x, y = np.arange(100, dtype=np.float32), mc.ones(100, np.float32, device=device)
    saxpy(2.0, x, y, grid=100)
    saxpy(2.0, y, y, grid=np.int64(100))
    assert_array_equal(y.numpy(), 3 + 6 * x)


def unaligned(a):
    shifted = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    shifted[...] = a
    return shifted


def field(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


VIEWS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1, ::-2],
    lambda a: a[1::5, 2::7],
    lambda a: a[:, 3:4],
    unaligned,
    field,
]


@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(device, view):
    source = view(np.arange(12 * 14, dtype=np.float32).reshape(12, 14))
    for _ in range(2):
        whole = np.full((12, 14), -1, np.float32)
        target = view(whole)
        move(source, target, grid=source.shape, device=device)
        assert_array_equal(target, source)
        assert (whole != -1).sum() == (target.size if np.shares_memory(whole, target) else 0)


def test_broadcast_zero_d_and_empty_arrays(device):
    @mc.kernel
    def total(rows, nothing, out):
        out[()] = rows[2, 1] + nothing.size

    out = np.zeros((), np.int64)
    total(np.broadcast_to(np.arange(9)[::4], (5, 3)), np.zeros((0, 4)), out, grid=1, device=device)
    assert out == 4


def test_overlapping_arguments_share_memory(device):
    @mc.kernel
    def relay(first, second, out):
        first[1] = 7
        out[0] = second[0]

    for step in (1, 50):
        memory, out = np.zeros(500, np.int32)[::step], np.zeros(1, np.int32)
        relay(memory[:5], memory[1:], out, grid=1, device=device)
        assert out[0] == 7
    windows = as_strided(np.zeros(5000, np.int32), (2, 2), (4000, 4000))

    @mc.kernel
    def within(a, out):
        a[0, 1] = 9
        out[0] = a[1, 0]

    within(windows, out, grid=1, device=device)
    assert out[0] == 9


def test_staging_uploads_outputs_and_only_what_a_sparse_view_holds(lazy):
    matrix = np.arange(4_000_000, dtype=np.int32).reshape(2000, 2000)  # more than the device has
    expected = matrix.copy()
    expected[:10, 1] += 2 * expected[:10, 0]
    saxpy(2, matrix[:, 0], matrix[:, 1], grid=10, device=lazy)
    assert_array_equal(matrix, expected)
    assert [entry for entry in lazy.log if entry[0] == "write"] == [("write", 8000)] * 2


def test_disjoint_word(lazy):
    a, b = mc.zeros(8, device=lazy), mc.zeros(8, device=lazy)
    for x, y, disjoint in [(a, b, 1), (a, a, 0), (a[:4], a[4:], 1), (a[:5], a[4:], 0), (a[::-1][:4], a[4:], 0)]:
        saxpy(1.0, x, y, grid=4)
        assert np.frombuffer(lazy._opened.launches[-1], np.int64)[DISJOINT_WORD] == disjoint


SCALARS = [True, -5, 2**63 - 1, -0.0, 1.5 - 2j, np.bool_(True), np.int8(-3), np.uint64(2**64 - 1), np.float16(0.1)]
SCALARS += [np.longlong(-9), np.float32(0.1), np.complex64(1 + 0.1j), np.complex128(0.1j), ml_dtypes.bfloat16(0.3)]


@pytest.mark.parametrize("value", SCALARS, ids=repr)
def test_scalars_keep_their_bits(value):
    for _ in range(2):
        out = np.zeros(1, np.asarray(value).dtype)
        put(out, value, grid=1)
        assert out.tobytes() == np.asarray(value).tobytes()


class Pair(NamedTuple):
    scale: float
    values: np.ndarray


def double(x):
    return 2 * x


def negate(x):
    return -x


def test_tuples_functions_defaults_and_keywords(device):
    @mc.kernel
    def apply(pair, out, function=double, *, shift=(1, (2,))):
        i = mc.global_id(0)
        out[i] = function(pair.scale * pair.values[i]) + shift[0] + shift[1][0]

    x, out = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    for _ in range(2):
        apply(Pair(3.0, x), out, grid=4, device=device)
        assert_array_equal(out, 6 * x + 3)
        apply(Pair(3.0, x), shift=(5, (5,)), function=negate, out=out, grid=4, device=device)
        assert_array_equal(out, 10 - 3 * x)


def test_buffers_subclasses_and_enums(tmp_path):
    class Colour(enum.IntEnum):
        RED = 3

    numbers, mapped = buffer_array("i", [0, 0]), np.memmap(tmp_path / "file", np.int32, "w+", shape=2)
    for out in (numbers, mapped):
        put(out, Colour.RED, grid=[2])
        assert list(out) == [3, 3]


def test_warm_launches_stay_native(compiling_device, slow_launches):
    @mc.kernel
    def scale(x, by: mc.Const[float], plus=1):
        x[mc.global_id(0)] = x[mc.global_id(0)] * by + plus

    x, stream = mc.zeros(4, np.float32, device=compiling_device), mc.Stream(compiling_device)
    y = mc.empty(4, np.float32, device=compiling_device)
    for _ in range(2):
        slow_launches.clear()
        scale(x, float("2.5"), grid=4)
        scale(x[1:], 2.5, plus=7, grid=(3,), group=None, device=str(compiling_device))
        scale(y, 2.5, grid=2, stream=stream)
        with stream:
            scale(y, 2.5, grid=2)
    assert not slow_launches


def test_warm_launch_neither_waits_nor_allocates(lazy):
    x = mc.zeros(4, device=lazy)
    saxpy(1.0, x, x, grid=4)
    lazy.log.clear()
    for _ in range(100):
        saxpy(1.0, x, x, grid=4)
    assert not lazy.log


def test_compiled_for_types_and_constants_not_for_sizes(fresh_cache):
    @mc.kernel
    def mark(out, value: mc.Const):
        out[mc.global_id(0)] = value

    with mc.profile() as profile:
        for size in (2, 50):
            mark(np.zeros(size), 0.0, grid=size)
    assert [record.kind for record in profile.records].count("compile") == 1
    out = np.ones(1)
    for value in (0.0, -0.0, 1, True, 0.0):
        mark(out, value, grid=1)
        assert out.tobytes() == np.float64(value).tobytes()


OFFSET = 1.0
TABLE = np.arange(3.0)


def helper(x):
    return x


def test_changed_globals_helpers_and_global_arrays(device, monkeypatch):
    @mc.kernel
    def look(out):
        out[0] = helper(TABLE[1]) + OFFSET

    def result():
        out = np.zeros(1)
        look(out, grid=1, device=device)
        return out[0]

    if not device.has("float64"):
        pytest.skip("no float64")
    assert result() == result() == 2
    monkeypatch.setitem(globals(), "TABLE", np.arange(3.0) * 10)
    assert result() == 11
    TABLE[1] = 20
    assert result() == 21
    monkeypatch.setitem(globals(), "TABLE", np.arange(6, dtype=np.int8)[::2])
    assert result() == 3
    monkeypatch.setitem(globals(), "helper", negate)
    assert result() == -1
    monkeypatch.setitem(globals(), "OFFSET", 5.0)
    assert result() == 3


def test_a_number_that_keeps_changing_stops_compiling(fresh_cache, slow_launches):
    step = 0

    @mc.kernel
    def note(out):
        out[0] = step

    out, misses = np.zeros(1, np.int64), mc.cache.info().misses
    for step in range(50):
        note(out, grid=1)
        assert out[0] == step
    assert mc.cache.info().misses - misses == len(slow_launches) == 3


def test_a_global_device_array_chooses_the_device(device):
    table = mc.asarray([4, 5], device=device)

    @mc.kernel
    def look(out):
        out[0] = table[1]

    out = np.zeros(1, np.int64)
    look(out, grid=1)
    assert out[0] == 5


def test_eight_threads_compile_once(compiling_device, fresh_cache):
    @mc.kernel
    def count(out, start):
        out[mc.global_id(0)] = start + mc.global_id(0)

    outs, line, before = np.zeros((8, 100), np.int32), threading.Barrier(8), mc.cache.info()

    def work(number):
        line.wait()
        count(outs[number], 100 * number, grid=100, device=compiling_device)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(outs.ravel(), np.arange(800))
    assert mc.cache.info()[:2] == (before.hits, before.misses + 1)


def test_each_thread_hears_only_of_its_own_faults():
    faults = [0] * 4

    def work(number):
        out = np.zeros(50_000, np.int32)
        for _ in range(200):
            try:
                put(out, 1, grid=out.size + number % 2)
            except mc.KernelError:
                faults[number] += 1

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert faults == [0, 200, 0, 200]


X = np.zeros(4, np.float32)
NESTED = ()
for _ in range(100):
    NESTED = (NESTED, NESTED)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((1.0, X, X), {"grid": None}, "needs `grid`"),
        ((1.0, X, X), {"grid": -1}, "at least 0"),
        ((1.0, X, X), {"grid": 4.0}, "1 to 3 ints"),
        ((1.0, X, X), {"grid": True}, "1 to 3 ints"),
        ((1.0, X, X), {"grid": ()}, "1 to 3 ints"),
        ((1.0, X, X), {"grid": (1, 1, 1, 1)}, "1 to 3 ints"),
        ((1.0, X, X), {"grid": 2**47 + 1}, "too large"),
        ((1.0, X, X), {"grid": (2**40, 2**40)}, "too large"),
        ((1.0, X, X), {"group": 0}, "at least 1"),
        ((1.0, X, X), {"group": (2, 2)}, "as many axes"),
        ((1.0, X, X), {"group": 10**6}, "allows 1024"),
        ((1.0, X), {}, "missing a required argument: 'y'"),
        ((1.0, X, X, X), {}, "too many"),
        ((1.0, X, X), {"y": X}, "multiple values"),
        ((1.0, X, X), {"gird": 4}, "gird"),
        ((2**63, X, X), {}, "`a`.*64 bits"),
        ((1.0, [1.0], X), {}, "`x`.*list"),
        ((1.0, X.astype(">f4"), X), {}, "`x`.*byte order"),
        ((1.0, X.astype(object), X), {}, "`x`.*object"),
        ((1.0, np.ma.array(X), X), {}, "`x`.*mask"),
        ((1.0, as_strided(X, (2**48,), (0,)), X), {}, r"`x`.*2\*\*47"),
        ((1.0, X, np.broadcast_to(X, 4)), {}, "writes `y`, which is read-only"),
        ((NESTED, X, X), {}, "at most 512 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_launches_are_refused_even_when_warm(arguments, keywords, message):
    saxpy(1.0, X, X, grid=4)
    with pytest.raises(mc.LaunchError, match=message):
        saxpy(*arguments, **{"grid": 4} | keywords)


def test_a_zero_grid_runs_nothing(device):
    out = np.zeros((2, 2), np.float32)
    move(out + 1, out, grid=(2, 0), device=device)
    assert not out.any()


def test_annotations_are_checked_at_each_launch():
    @mc.kernel
    def first(n, points: mc.Array[np.float32, (None, 3)], axis: mc.Const[int] = 0):
        points[0, axis] = n

    points = np.zeros((5, 3), np.float32)
    first(1j.imag, points, grid=1)
    for wrong in (np.zeros((5, 4), np.float32), points.astype(np.float64), points[0], 3):
        with pytest.raises(mc.LaunchError, match=r"`points`.*annotated mc.Array\[float32, \(None, 3\)\]"):
            first(1.0, wrong, grid=1)
    with pytest.raises(mc.LaunchError, match=r"`axis`.*Const\[int\]"):
        first(1.0, points, 0.5, grid=1)


def test_groups_are_checked_against_the_grid_and_the_device(lazy):
    @mc.kernel
    def tile(out, size: mc.Const[int]):
        scratch = mc.shared(size, np.int32)
        scratch[0] = 1
        mc.barrier()
        out[0] = scratch[0]

    out = mc.zeros(1, np.int32, device=lazy)
    tile(out, 4, grid=8, group=4)
    with pytest.raises(mc.LaunchError, match="up to 12"):
        tile(out, 4, grid=10, group=4)
    with pytest.raises(mc.LaunchError, match="needs `group`"):
        tile(out, 4, grid=8)
    with pytest.raises(mc.LaunchError, match=r"4000 bytes.*has 1024"):
        tile(out, 1000, grid=8, group=4)
    with pytest.raises(mc.LaunchError, match=r"allows \(64, 256, 256\)"):
        tile(out, 4, grid=(128, 1, 1), group=(128, 1, 1))


def test_arrays_of_another_device_are_named(lazy):
    here, there = mc.zeros(4, device=lazy), mc.zeros(4, device="lazy:1")
    saxpy(1.0, here, here, grid=4)
    with pytest.raises(mc.LaunchError, match=r"`y`.*on lazy:1.*launch is on lazy:0"):
        saxpy(1.0, here, there, grid=4)
    with pytest.raises(mc.LaunchError, match="`x`"):
        saxpy(1.0, here, here, grid=4, device="cpu")


def test_where_a_launch_runs(lazy):
    def where(**keywords):
        with mc.profile() as profile:
            put(np.zeros(1), 1.0, grid=1, **keywords)
        return next(record.device for record in profile.records if record.kind == "kernel")

    assert where() == "cpu"
    with lazy:
        assert where() == "lazy:0"
        assert where(device="cpu") == "cpu"
        assert where(device="cpu", stream=mc.Stream("lazy:1")) == "lazy:1"


def test_fault_text_and_what_was_written(compiling_device):
    @mc.kernel
    def blur(image, marks):
        y, x = mc.global_id(0), mc.global_id(1)
        marks[0] = 1
        marks[2] = image[y, x + 1]

    marks = np.zeros(300, np.int32)[::100]
    with pytest.raises(mc.KernelError) as caught:
        blur(np.zeros((1, 4), np.int32), marks, grid=(1, 4), device=compiling_device)
    assert str(caught.value).splitlines() == [
        "index 4 is out of range for axis 1 of `image`, shape (1, 4)",
        f"  in kernel blur, work-item (0, 3), on {compiling_device}",
        f'  File "{__file__}", line {blur.function.__code__.co_firstlineno + 4}',
        "    marks[2] = image[y, x + 1]",
        "               ^^^^^^^^^^^^^^^",
    ]
    assert marks[0] == 1


def test_prints_reach_stdout(device, capsys):
    @mc.kernel
    def say(n):
        print(f"n is {n}")

    say(1, grid=1, device=device)
    say(2, grid=1, stream=mc.Stream(device))
    mc.synchronize(device)
    assert sorted(capsys.readouterr().out.splitlines()) == ["n is 1", "n is 2"]


@pytest.mark.parametrize("target", ["cpu", "cpu:aarch64", "opencl"])
def test_inspect(target):
    seen = saxpy.inspect(2.0, np.zeros(4), np.zeros(4), grid=4, target=target)
    assert "store" in seen.ir and seen.source
    assert any("float64" in note and "y[i] += a * x[i]" in note for note in seen.notes)
    assert not any("float64" in note for note in saxpy.inspect(2.0, X, X, grid=4, target=target).notes)


def test_inspect_refuses_unknown_targets():
    for target in ("abacus", "debug", "cpu:abacus"):
        with pytest.raises(mc.CompileError, match="target"):
            saxpy.inspect(2.0, X, X, grid=4, target=target)


def test_launches_leak_nothing_and_copy_nothing():
    x = np.zeros(100_000, np.float32)
    y = mc.asarray(x, device="cpu")

    def work():
        for _ in range(5000):
            saxpy(np.float32(1), x, y=y, grid=8)
            mc.empty(8, device="cpu")

    work()
    counts = sys.getrefcount(x), sys.getrefcount(y), sys.getrefcount(x.dtype)
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4096
    assert counts == (sys.getrefcount(x), sys.getrefcount(y), sys.getrefcount(x.dtype))


def test_a_dropped_kernel_is_unloaded_after_its_work(lazy):
    @mc.kernel
    def brief(out):
        out[0] = 3

    out = mc.empty(1, np.int32, device=lazy)
    brief(out, grid=1)
    gone = weakref.ref(brief)
    del brief
    gc.collect()
    mc.empty_cache(lazy)
    assert gone() is None and ("unload",) not in lazy.log
    mc.synchronize(lazy)
    assert ("unload",) in lazy.log and out.item() == 3


def test_the_decorator_refuses_what_is_no_kernel():
    with pytest.raises(mc.CompileError, match="def"):
        mc.kernel(print)
    with pytest.raises(mc.CompileError, match="fastmath"):
        mc.kernel(fastmath="yes")


def test_a_kernel_whose_code_or_defaults_are_replaced():
    @mc.kernel
    def store(out, value=1):
        out[0] = value

    def reloaded(value, out):
        out[0] = -value

    out = np.zeros(1, np.int32)
    store(out, grid=1)
    store.function.__defaults__ = (2,)
    store(out, grid=1)
    assert out[0] == 2
    store.function.__code__ = reloaded.__code__
    store(out=out, value=3, grid=1)
    assert out[0] == -3


def test_a_kernel_with_any_number_of_arguments(device):
    @mc.kernel
    def total(out, *terms):
        out[0] = 0
        for term in terms:
            out[0] += term[0]

    out = np.zeros(1, np.int32)
    for count in (2, 2, 3):
        total(out, *np.ones((count, 1), np.int32), grid=1, device=device)
        assert out[0] == count


def test_staged_arrays_with_gaps_come_back_with_no_kernel_of_their_own(lazy):
    @mc.kernel
    def split(even, odd):
        i, j = mc.global_id(0), mc.global_id(1)
        even[i, j], odd[i, j] = i, 10 + j

    whole = np.full((2, 6), -1, np.int32)
    split(whole[::-1, 0:4:2], whole[:, 1:5:2], grid=(2, 2), device=lazy)
    split(whole[:, :4], whole[:, 2:], grid=(1, 1), device=lazy)
    assert whole.tolist() == [[0, 10, 10, 11, -1, -1], [0, 10, 0, 11, -1, -1]]
    assert len(lazy._opened.launches) == 2
