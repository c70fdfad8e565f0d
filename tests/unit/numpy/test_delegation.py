"""Small calls that NumPy makes give what the kernels give, bit for bit, and stand aside when they must."""

import operator
import pickle
import re

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

import manycore as mc
import manycore.numpy as xp
from manycore.numpy import delegation
from manycore.ops.jobs import Job
from manycore.runtime.launch import kernels
from manycore.runtime.traces import shortcuts
from tests.unit.numpy import cases
from tests.unit.numpy.oracle import ERRORS, arrays, seeded, telling, to_device

EXAMPLES = 12


@pytest.fixture(autouse=True)
def delegating():
    with mc.settings.override(delegate=True), mc.device("cpu"):
        yield


@pytest.fixture
def no_kernels(monkeypatch):
    """A launch that has no plan fails the test, and every trace is forgotten."""
    mc.settings.delegate = True
    monkeypatch.setattr(kernels.Kernel, "_launch", lambda *_, **__: pytest.fail("a kernel was launched"))


def described(value, given):
    """All that a caller can tell of a result, but for the payload of a NaN."""
    if isinstance(value, tuple | list):
        return type(value), [described(each, given) for each in value]
    if not hasattr(value, "shape"):
        return value
    elements = np.asarray(value)
    is_shared = any(np.may_share_memory(elements, np.asarray(each)) for each in given if hasattr(each, "shape"))
    flags = elements.flags.writeable, is_shared or elements.flags.c_contiguous
    return type(value), elements.dtype, elements.shape, is_shared, flags, repr(elements.tolist())


def outcome(code, arguments, convert, delegate):
    with mc.settings.override(delegate=delegate):
        given = convert(arguments)
        try:
            result = code(*given)
        except ERRORS as error:
            result = type(error), str(error)
        return described(result, given), described(given, ())


def on_the_cpu(arguments):
    return to_device(arguments, "cpu")


def copied(arguments):
    return tuple(each.copy("K") if isinstance(each, np.ndarray) else each for each in arguments)


def assert_same(code, *arguments, convert=on_the_cpu):
    assert outcome(code, arguments, convert, True) == outcome(code, arguments, convert, False)


def for_drawn(strategies, check):
    seeded(EXAMPLES)(given(st.tuples(*strategies))(lambda arguments: check(*arguments)))()


VIEWS = [name for name, rule in delegation.RULES.items() if rule.mode == shortcuts.VIEWS]
OPERANDS = {
    "x": np.array([0, -0.0, np.nan, 2.5, -0.0, np.inf, 1e-40, 2.5], np.float32),
    "m": np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
    "i": np.array([3, 0, 0, 7, 2, 5, 3, 1]),
}
CALLS = """
    empty((2, 3)).shape; zeros(3); ones((2, 1), 'i1'); full(2, -0.0); eye(2, 3, 1); identity(2); arange(2, 9, 3)
    linspace(0.1, -7, 37); array(m); asarray([[1, 2.5]]); ascontiguousarray(m); empty_like(m).strides; zeros_like(m)
    ones_like(x); full_like(m, 7); astype(x, 'f2'); copy(m); concat([x, i]); stack((x, x), 1); hstack([x, x])
    vstack([x, x]); column_stack([x, x]); repeat(m, 2, 1); where(i, x, 1); nonzero(m); flatnonzero(x); take(x, i)
    compress(i, x); searchsorted(x[:2], x); sort(x); argsort(x); unique(x[1:], return_counts=True); bincount(i, x)
    histogram(m, 7); argmin(x); argmax(m, 0); min(i); max(i); sum(i); cumsum(i); all(x); any(m, 1, keepdims=True)
    dstack([m, m]); argwhere(m)
"""
CASES = {text.partition("(")[0]: text for text in map(str.strip, re.split("[;\n]", CALLS.strip()))}


def assert_delegated(code, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Job, "__init__", lambda *_, **__: pytest.fail("an operator ran"))
        outcome(code, arguments, on_the_cpu, True)
    for convert in on_the_cpu, copied:
        assert_same(code, *arguments, convert=convert)


@pytest.mark.extended
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_the_same_either_way(name):
    code, strategies, _ = cases.CASES[name]
    for_drawn(strategies, lambda *drawn: assert_same(lambda *given: code(xp, *given), *drawn))


@pytest.mark.extended
@pytest.mark.parametrize("name", sorted(delegation.RULES.keys() - set(VIEWS)))
def test_a_function_gives_the_same_either_way(name):
    assert_delegated(eval(f"lambda x, m, i: xp.{CASES[name]}"), *OPERANDS.values())


@pytest.mark.extended
@pytest.mark.parametrize("name", delegation._EXACT)
def test_a_ufunc_gives_the_same_either_way(name):
    values = telling(np.float32 if "f" in delegation._EXACT[name] else np.int8)
    assert_delegated(getattr(xp, name), *(values[:, None], values)[: getattr(np, name).nin])


KEYS = cases.one_of(
    0, -1, 7, ..., slice(1, None), slice(None, None, -2), (0, 1), (None, 1), [0, 0], [3], [], [True, False],
    np.array([1, 0, 1], np.uint8), np.array([[0, 1], [1, 0]]).T, np.array([True, False]), np.array(1), np.int8(1),
    (slice(None), [0]), (np.array([0]), np.array([-1, 0])), True, 1.5,
)  # fmt: skip
VALUES = cases.one_of(1, 300, 2.5, 1e300, np.nan, True, 1j, np.int64(300), np.float64(1e300), [1, 300]) | cases.BROAD


@pytest.mark.extended
def test_indexing_gives_the_same_either_way():
    targets = arrays("i1 f4", cases.one_of((2,), (2, 3)))
    for_drawn([targets, KEYS], lambda *drawn: assert_same(operator.getitem, *drawn))
    for_drawn([targets, KEYS, VALUES], lambda *drawn: assert_same(operator.setitem, *drawn))
    for_drawn([targets, VALUES], lambda *drawn: assert_same(lambda x, value: x.fill(value), *drawn))


@pytest.mark.extended
@pytest.mark.parametrize(
    "name", ["cholesky", "det", "slogdet", "inv", "qr", "eigh", "eigvalsh", "svd", "eig", "eigvals"]
)
def test_a_factorisation_gives_the_same_either_way(name):
    for matrix in (
        np.array([[4, 1], [1, 3]]),
        np.array([[0, 1], [-1, 0]], np.float32),
        np.zeros((3, 2, 2), np.complex64),
    ):
        assert_same(getattr(xp.linalg, name), matrix)
        assert_same(xp.linalg.solve, matrix, np.ones(2, np.float32))
        assert_same(xp.linalg.lstsq, matrix, np.ones(2, np.float32), convert=copied)


@pytest.mark.extended
def test_frequencies_are_the_same_either_way():
    for arguments in (7,), (6, 0.3), (5, 0), (0,), (-1,):
        assert_same(xp.fft.fftfreq, *arguments)
        assert_same(xp.fft.rfftfreq, *arguments)


@pytest.mark.extended
def test_updates_at_indices_are_the_same_either_way():
    for indices in np.array([0, 0, -1]), np.array([0, 3, 1]):
        assert_same(xp.add.at, np.full(3, 0.1, np.float32), indices, np.array([1e8, -1e8, 2], np.float32))


def test_tensors_give_the_same_either_way(torch):
    def as_tensors(arguments):
        return tuple(torch.tensor(each) for each in arguments)

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for code in xp.negative, xp.matrix_transpose, xp.flip, xp.diagonal, lambda a: xp.concat([a, a]):
        for _ in range(2):  # the native path learns of tensors in the first call
            assert_same(code, x, convert=as_tensors)
    with pytest.raises(mc.Error, match="requires a gradient"):
        xp.negative(torch.ones(2, 3, requires_grad=True))
    target = torch.zeros(2, 3)
    mc.from_dlpack(target)[0] = 1
    assert target._version > 0


def test_small_calls_need_no_kernel(no_kernels):
    x = xp.arange(6, dtype=xp.uint32).reshape(2, 3)
    x[x > 3] = 0
    x += np.negative(x[::-1])
    assert xp.unique(xp.concat([x[0], x[1]]).astype(xp.uint8)).tolist() == [1, 2, 3, 253, 254, 255]
    assert type(xp.sort(np.array([2, 1], np.uint16))) is np.ndarray


def test_a_large_broadcast_of_small_arrays_takes_a_kernel(no_kernels):
    x = xp.zeros(200, xp.uint16)
    with pytest.raises(pytest.fail.Exception, match="a kernel was launched"):
        x[:, None] ^ x


def test_numpy_warns_of_nothing_and_keeps_its_error_state():
    x = xp.asarray([0.0, 1e308])
    with np.errstate(all="raise"):
        assert str((x / 0).tolist()) == "[nan, inf]"
        assert x.astype(xp.float32).tolist() == [0, np.inf]
        assert np.geterr()["over"] == "raise"


def test_a_graph_and_a_profile_see_small_calls():
    x = xp.ones(4)
    x += x
    with mc.capture() as graph:
        x += x
        x[0] = 1
    assert x.tolist() == [2] * 4
    graph.replay(times=2)
    assert x.tolist() == [1, 8, 8, 8]
    with mc.profile() as profile:
        x += x
    assert len(profile.records) == 1


@mc.kernel
def count_slowly(x):
    total = 0.0
    for _ in range(10**7):
        total = total * 0.5 + 0.5
    x[mc.global_id(0)] = total


def test_small_calls_come_after_queued_work():
    x = xp.zeros(4)
    assert (x + x).tolist() == [0] * 4
    count_slowly(x, grid=4, stream=mc.Stream())
    assert (x + x).tolist() == [2] * 4


def test_a_registered_implementation_serves_small_calls():
    x = xp.ones(4)
    assert (x + x).tolist() == [2] * 4
    own = mc.ops.register("add")(lambda a, b: "own")
    try:
        assert x + x == "own"
    finally:
        mc.ops.unregister("add", own)


def test_a_function_with_a_shortcut_is_still_pickled_by_name():
    for function in xp.reshape, xp.fft.fftfreq, xp.maximum.reduce:
        assert pickle.loads(pickle.dumps(function)) is function
    assert pickle.loads(pickle.dumps(xp.ones(2).sum))().item() == 2


@pytest.mark.parametrize("delegate", [True, False])
@pytest.mark.parametrize("length", [16, 2**16])
@pytest.mark.parametrize("kind", [lambda x: x, np.asarray], ids=["array", "host"])
def test_a_line_is_read_before_an_overlapping_one_is_written(delegate, length, kind):
    copies = operator.setitem, lambda x, to, source: mc.copy(x[to], source), lambda x, to, y: mc.copy(kind(x)[to], y)
    spread, start, middle = slice(None, None, 2), slice(length // 2), slice(length // 4, -length // 4)
    for to, origin in (spread, start), (spread, middle), (middle, spread):
        expected = np.arange(length)
        expected[to] = expected[origin].copy()
        for copy in copies:
            with mc.settings.override(delegate=delegate):
                x = mc.asarray(np.arange(length))
                copy(x, to, kind(x)[origin])
                np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize("counts", [2.5, [1.5, 1]])
def test_counts_that_are_floats_are_refused_at_any_size(counts):
    with pytest.raises(TypeError, match="must be integers"):
        xp.repeat(xp.ones(2), counts)
