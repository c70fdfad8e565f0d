"""pandas' and xarray's arrays as arguments, and Numba's functions as helpers."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import load

pytestmark = pytest.mark.extended


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def xr():
    return pytest.importorskip("xarray")


def of_series(out, i, s, other, holder):
    total = s[i] * other.iloc[-1 - i] + other.values[i] + np.asarray(s)[-1] + s[1:].iloc[0] + len(s[1:])
    out[0] = total + holder.when.to_numpy()[i].astype(np.int64) + s.shape[0] + isinstance(s, np.ndarray)


def test_a_series_means_what_it_does_in_pandas(pd, device):
    frame = pd.DataFrame({"a": np.arange(4, dtype=np.float32), "when": np.arange(4).astype("M8[s]")})
    given = frame["a"], frame["a"][::-1], SimpleNamespace(when=frame["when"])
    expected, out = np.zeros(1, np.float32), np.zeros(1, np.float32)
    of_series(expected, 1, *given)
    mc.kernel(of_series, float32=True)(out, 1, *given, grid=1, device=device)
    assert out == expected


@pytest.mark.parametrize("where", ["cpu", "debug"])
def test_a_missing_label_is_a_fault(pd, where):
    @mc.kernel
    def previous(out, s):
        out[0] = s[mc.global_id(0) - 1]

    with pytest.raises(mc.KernelError, match="the label -1 is not in `s`"):
        previous(np.zeros(1), pd.Series([1.0, 2.0]), grid=1, device=where)


@pytest.mark.parametrize("where", ["cpu", "debug"])
def test_the_values_of_a_global_are_an_array(pd, xr, where):
    series, array = pd.Series([1.0, 2.0], [1, 0]), xr.DataArray([10.0, 20.0])

    @mc.kernel
    def add(out):
        out[:] = series.values + array.values

    add(out := np.zeros(2), grid=1, device=where)
    assert out.tolist() == [11, 22]


def test_other_labels_compile_anew(pd):
    @mc.kernel
    def first(out, s):
        out[0] = s[0]

    series = pd.Series([1.0, 2.0])
    first(np.zeros(1), series, grid=1)
    with pytest.raises(mc.CompileError, match=r"(?s)among the labels of `s`.*s\.iloc"):
        first(np.zeros(1), series[::-1], grid=1)


def test_a_series_is_not_written(pd):
    @mc.kernel
    def clear(s):
        s[0] = 0

    with pytest.raises(mc.CompileError, match="can't write a Series"):
        clear(pd.Series([1.0]), grid=1)


def swap_ends(a, out):
    old = a[0, 0]  # a view, in xarray
    a[0, 0] = a[-1][-1] * 0.5
    a[1, 0] += old
    a.values[1, 1:] = a.data[0, 1:]
    a[1] *= 3
    out[0] = old + a[:, 1:].shape[1] + len(a)


def test_a_data_array_means_what_it_does_in_xarray(xr, device):
    values = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    ours, theirs = (xr.DataArray(values.copy(), {"y": [5, 0]}, ("y", "x")) for _ in range(2))
    out, expected = np.zeros((2, 1), np.float32)
    swap_ends(theirs, expected)
    mc.kernel(swap_ends)(ours, out, grid=1, device=device)
    assert ours.identical(theirs)
    assert out == expected


@pytest.mark.parametrize(
    ("expression", "says"),
    [
        (lambda a: a.sum(), r"(?s)can't use `\.sum` of a.*`\.values`"),
        (lambda a: np.mean(a[1:]), r"can't call mean\(\) on a"),
        (lambda a: (a + 1)[0], "not a (Series|DataArray)"),
        (lambda a: a[None], "an index of a"),
        (lambda a: sum(a), r"can't call sum\(\)"),
    ],
)
def test_what_labels_or_nan_would_change_is_refused(pd, xr, expression, says):
    @mc.kernel
    def use(out, a):
        out[0] = expression(a)

    for array in (pd.Series([1.0, np.nan]), xr.DataArray([1.0, np.nan])):
        with pytest.raises(mc.CompileError, match=says):
            use(np.zeros(1), array, grid=1)


@pytest.mark.parametrize(
    "expression",
    [
        lambda x: x.sum(),
        lambda x: np.prod(a=np.sqrt(x) * 2),
        lambda x: x.cumsum(),
        lambda x: np.argmax(x),
        lambda x: isinstance(x, np.ndarray),
        lambda x: isinstance(x * 2, np.floating),
        lambda x: type(-x) is np.float64,
    ],
)
def test_what_xarray_does_otherwise_with_an_element_is_refused(xr, expression):
    @mc.kernel
    def use(out, holder):
        out[:] = expression(holder.array[0])

    with pytest.raises(mc.CompileError, match="DataArray"):
        use(np.zeros(1), SimpleNamespace(array=xr.DataArray([np.nan])), grid=1)


def doubled(x):
    x *= 2
    return x


BODIES = """
def kernel(a, out):
    t = a[0] * 2
    {}
    out[0] = t
"""


@pytest.mark.parametrize(
    "body",
    [
        "u = t; u += 1",
        "v = [t, t]; v[0] += 1; t = v[1]",
        "doubled(t)",
        "operator.iadd(t, 1)",
        "t += np.float64(1e-9)",
        "u = t * 1.5\n    for k in range(len(a)): u += a[k]; t = max(t, u)",
        "for u in (a[1] * 2,) * 2: u += 1; t = t + u",
        "t = [doubled(u) * 0 + u for u in (a[1] * 2,)][0]",
        "t = max(a[1], 0); t += 1",
        "t = max(a[1], a[0]); a[1] = 0",
    ],
)
@pytest.mark.parametrize("where", ["cpu", "debug"])
def test_a_number_that_xarray_would_change_in_place_is_refused(xr, tmp_path, body, where):
    module = load(tmp_path, "import operator" + BODIES.format(body))
    module.doubled = doubled
    with pytest.raises(mc.CompileError, match=r"(?s)an array with no axes in Python.*`\.values`"):
        mc.kernel(module.kernel)(xr.DataArray(np.float32([1, 2])), np.zeros(1), grid=1, device=where)


@pytest.mark.parametrize(
    "body",
    [
        "u = t + 0.5; u += 1; t *= u",
        "t, u = 0.0, np.float32(1)\n    for k in range(len(a)): t += a[k] * u; u *= 2; out[0] += t",
        "u = t; u += 1; t = u",
        "for k in range(len(a)): a[k] = max(a[k], 1.5)",
        "for k in range(len(a)): t = min(t, a[k])",
        "t = t + isinstance(t, tuple) + isinstance(float(t), float)",
        "u = t; u = u + 1; t = t * u",
    ],
)
def test_numbers_from_a_data_array_are_xarrays(xr, tmp_path, body):
    function = load(tmp_path, BODIES.format(body)).kernel
    ours, theirs = ((xr.DataArray(np.float32([1, 2])), np.zeros(1)) for _ in range(2))
    function(*theirs)
    mc.kernel(function)(*ours, grid=1, device="cpu")
    assert ours[0].identical(theirs[0])
    assert ours[1] == theirs[1]


def test_what_has_no_numpy_memory_is_refused(pd, xr):
    @mc.kernel
    def clear(a):
        a[0] = 0

    array = xr.DataArray([1.0], {"x": [3]})
    for value, says in [
        (pd.DataFrame({"a": [1]}), "Pass one of its columns"),
        (pd.Index([1]), r"\.to_numpy\(\)"),
        (pd.Series([1], dtype="Int64"), "has the dtype Int64"),
        (pd.Series(pd.date_range("2020", periods=1, tz="UTC")), "has the dtype datetime64"),
        (array.chunk(), r"\.compute\(\)"),
        (array.x, "read-only"),
    ]:
        with pytest.raises(mc.LaunchError, match=says):
            clear(value, grid=1)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_numbas_functions_are_helpers(device, is_pickled):
    numba = pytest.importorskip("numba")

    @numba.njit(fastmath=True)
    def half(x, by=2):
        return x / by

    @numba.njit(parallel=True)
    def quarter(x):
        for _ in numba.prange(2):
            x = half(x)
        return x

    @mc.kernel
    @numba.njit
    def apply(x, function):
        x[0] = quarter(x[0]) + function(x[0], by=1)

    x = np.full(1, 8, np.float32)
    (pickle.loads(pickle.dumps(apply)) if is_pickled else apply)(x, half, grid=1, device=device)
    assert x[0] == 10
    assert not quarter.signatures


@pytest.mark.parametrize("by_signature", [True, False])
def test_types_that_numba_would_convert_to_are_refused(by_signature):
    numba = pytest.importorskip("numba")

    def itself(x):
        return x

    typed = (numba.njit("i4(i4)") if by_signature else numba.njit(locals={"x": numba.int32}))(itself)

    @mc.kernel
    def store(out):
        out[0] = typed(1.5)

    @mc.kernel
    def store_plainly(out):
        out[0] = typed.py_func(1.5)

    for kernel in (store, pickle.loads(pickle.dumps(store))):
        with pytest.raises(mc.CompileError, match=r"(?s)itself\(\) gives Numba types.*`\.py_func`"):
            kernel(np.zeros(1), grid=1)
    for decorator in (mc.kernel, mc.vectorize):
        with pytest.raises(mc.CompileError, match="gives Numba types"):
            decorator(typed)
    for where in ("cpu", "debug"):
        store_plainly(out := np.zeros(1), grid=1, device=where)
        assert out[0] == 1.5


def test_numbas_ufuncs_are_refused_at_the_users_line():
    double = pytest.importorskip("numba").vectorize(lambda x: 2 * x)

    @mc.kernel
    def store(out):
        out[0] = double(1.5)

    with pytest.raises(mc.CompileError, match=r"(?s)not by @njit.*@mc\.vectorize"):
        store(np.zeros(1), grid=1)
