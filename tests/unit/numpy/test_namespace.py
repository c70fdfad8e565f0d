"""The namespace as a whole: its names, the kinds of its results, NumPy's dispatch to it, traces and graphs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manycore as mc
import manycore.numpy as xp
from manycore.runtime.traces.calls import Traced
from tests.unit.numpy.oracle import agree, assert_alike

X = np.float32([[3, -1, 4], [1, 5, -9]])


@pytest.fixture(autouse=True)
def on_the_cpu():
    with mc.device("cpu"):
        yield


def program(xp, x):
    """One function of each make: elementwise, of several steps, waiting, and a view."""
    return xp.abs(x), xp.mean(x), xp.concat([x, x]), xp.nonzero(x)[1], xp.flip(x, 1), xp.ones_like(x), xp.real(x)


def test_inspection():
    x, info = xp.zeros(1), xp.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version=xp.__array_api_version__) is xp
    with pytest.raises(ValueError, match="no version"):
        x.__array_namespace__(api_version="2019.1")
    assert info.default_device() is x.device and x.device in info.devices() and all(info.capabilities().values())
    assert info.default_dtypes()["real floating"] == x.dtype and len(info.dtypes()) == 13
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert xp.finfo(xp.complex64)[:3] == (32, 2**-23, np.finfo(np.float32).max) and xp.iinfo(xp.int8).min == -128
    assert [pickle.loads(pickle.dumps(each)) for each in (xp.pow, xp.mean, xp.flip)] == [xp.pow, xp.mean, xp.flip]


@pytest.mark.extended
def test_numpys_arrays_give_numpys(device):
    with device:
        for found, expected in zip(program(xp, X), program(np, X), strict=True):
            assert type(found) is type(expected)
            assert_array_equal(found, expected, strict=True)
        out, counts = np.zeros(3), np.zeros(2)
        assert xp.mean(X, 0, out=out) is out and out.tolist() == [2, 2, -2.5]
        assert xp.abs(X[0], out=out, where=X[0] < 0) is out and out.tolist() == [2, 1, -2.5]
        xp.add.at(counts, [1, 1], 1)
        assert counts.tolist() == [0, 2]


def test_tensors_give_tensors(torch):
    for _ in range(2):
        for found, expected in zip(program(xp, torch.tensor(X)), program(np, X), strict=True):
            assert type(found) is torch.Tensor
            assert_array_equal(found.numpy(), expected, strict=True)
    halves = xp.astype(torch.tensor(X), torch.bfloat16)
    assert (
        halves.dtype == xp.std(halves).dtype == xp.exp(halves).dtype == xp.reshape(halves, -1).dtype == torch.bfloat16
    )
    made = xp.zeros(2, dtype=torch.int16, device=torch.device("cpu"))
    assert (made.dtype, made.device) == (np.int16, mc.device("cpu"))


@pytest.mark.extended
def test_numpys_functions_reach_it(device):
    def code(_, x):
        total = np.zeros_like(x)
        np.add.at(total, ([0, 0], [1, 1]), 1)
        return program(np, x), total, np.add.reduce(x), np.float32(2) / x[0, ::2], np.allclose(x, x), np.ones(2, like=x)

    agree(code, X, device=device, ulps=3)


def test_what_it_lacks_runs_on_the_host(device):
    x, times = mc.asarray(X, device=device), np.array([3, 1], "M8[s]")
    calls = (np.sinc, np.logaddexp2.reduce, lambda x: np.pad(x, 1, "mean"), lambda x: np.unique(x, axis=0))
    for call, ours, theirs in [*((call, x, X) for call in calls), (np.sort, mc.asarray(times, device=device), times)]:
        found = call(ours)
        assert type(found) is np.ndarray
        assert_array_equal(found, call(theirs), strict=True)


def test_an_error_through_numpy_is_of_both_classes():
    with pytest.raises(np.exceptions.AxisError) as caught:
        np.mean(xp.asarray(X), axis=2)
    assert isinstance(caught.value, mc.Error)


@pytest.mark.extended
def test_methods():
    def code(_, x):
        names = "all any sum prod cumsum cumprod trace min max argmin argmax mean var std argsort round conj nonzero"
        views = x.ravel(), x.flatten("F"), x[:1].squeeze(), x.swapaxes(0, 1), x.diagonal(), x.mT, x.real, x.imag
        z = x * 1j
        z.real, z.imag = x[0], 2
        z.sort(0)
        others = x.clip(0, 2), x.take([4]), x.repeat(2), x.tolist(), x[1, :2].searchsorted(2), z
        return [getattr(x, name)() for name in names.split()], views, others

    agree(code, X, device="debug", ulps=4)


def test_an_array_with_no_axes_serves_as_a_number():
    x, n = xp.asarray(2.71828), xp.asarray(1)
    assert (f"{x:.2f} {n} {n:03d}", str(x), round(x), "ab"[n]) == ("2.72 1 001", "2.71828", 3, "b")
    for bad in (x, n[None]):
        with pytest.raises(TypeError, match="only a 0-d array of integers"):
            range(bad)


def test_it_prints_as_numpys_array_does(device):
    for host in (X, np.arange(3000).reshape(2, 1500)):
        x = mc.asarray(host, device=device)
        assert str(x) == f"{x}" == str(host)


def test_orders_and_cupys_names():
    agree(lambda _, x: (x.reshape(3, 2, order="F"), x.copy("F").strides, x.T.copy("K").strides), X)
    assert xp.asnumpy(xp.asarray(X)).tolist() == xp.asarray(X).get().tolist() == xp.asnumpy(X).tolist() == X.tolist()
    assert isinstance(xp.ones(1), xp.ndarray)


@pytest.mark.extended
def test_totals_are_computed_in_the_type_of_a_wider_out():
    def code(xp, x):
        return xp.prod(x, out=xp.zeros(())), xp.cumprod(x, 0, None, xp.zeros(3)), xp.mean(x, out=xp.zeros(()))

    for x in (np.array([2**40, 2**41, 2]), np.float32([1e30, 1e20, 2])):
        agree(code, x, ulps=1)


def test_lists_of_arrays_numbers_and_conversions_need_no_host():
    x = mc.asarray(X, device="debug")
    with mc.capture("debug") as graph:
        found = xp.maximum([x[0], x[1]], 0), xp.transpose([x[0], x[1]]), mc.asarray(x, np.int8, "F")
        longer = xp.append(x[0], 7)
    x *= 2
    graph.replay()
    assert longer.tolist() == [6, -2, 8, 7]
    for ours, expected in zip(found, (np.maximum(2 * X, 0), 2 * X.T, (2 * X).astype(np.int8)), strict=True):
        assert_array_equal(ours.numpy(), expected, strict=True)


def test_a_device_without_doubles_converts_them_on_the_host(monkeypatch):
    monkeypatch.setattr(
        mc.Device, "has", lambda self, feature, has=mc.Device.has: feature != "float64" and has(self, feature)
    )
    monkeypatch.setattr(Traced, "_run_and_trace", None)
    x = mc.asarray(X)
    x[...] = x.astype(np.float64)[::-1]
    assert x.tolist() == X[::-1].tolist()


@pytest.mark.parametrize("spec", ["cpu", "debug"])
def test_in_a_kernel_it_stands_for_numpy(spec):
    @mc.kernel
    def use(x):
        i = mc.global_id(0)
        x[0, i] = xp.where(x[0, i] > 0, xp.sqrt(xp.float32(16)), xp.linalg.norm(xp.ones(4)))

    use(x := mc.asarray(X, device=spec), grid=3)
    assert x[0].tolist() == [4, 2, 4]
    with pytest.raises(mc.CompileError, match="Call it through its module"):
        mc.kernel(lambda x, root=xp.sqrt: root(x[0, 0]))(x, grid=1)


def test_random_numbers_are_numpys(device):
    def code(xp, x):
        generator, out = xp.random.default_rng(1), xp.zeros(2)
        generator.shuffle(y := x.copy(), axis=1)
        assert generator.random(out=out) is out and isinstance(generator, xp.random.Generator)
        legacy = xp.random.RandomState(2).randint(9, size=3)
        return y, out, generator.normal(x), generator.spawn(1)[0].integers(9, size=2), generator.random(), legacy

    expected = code(np, X)
    with device:
        assert_alike(code(xp, xp.asarray(X)), expected, 0, device)
        with pytest.raises(mc.LaunchError, match=r"mc\.Generator"), mc.capture():
            xp.random.rand()


def test_descending_sorts_are_stable():
    x = xp.asarray([1, 3, 1, 3, 2])
    assert xp.sort(x, descending=True).tolist() == [3, 3, 2, 1, 1]
    assert xp.argsort(x, descending=True).tolist() == [1, 3, 4, 0, 2]


def test_a_product_meets_its_zero_before_it_can_overflow():
    agree(lambda xp, x: (xp.prod(x), xp.cumprod(x)), np.arange(5000.0))


def test_copies_are_made_only_where_asked():
    host = X.copy()
    x = xp.asarray(host, copy=False)
    assert xp.asarray(x) is xp.astype(x, xp.float32, copy=False) is x.to_device("cpu") is x
    for each in (
        xp.array(x),
        xp.reshape(x, -1, copy=True),
        xp.from_dlpack(host, copy=True),
        x.astype(x.dtype),
        x.flatten(),
    ):
        each[...] = 0
    xp.reshape(x, -1, copy=False)[0] = 7
    assert host.tolist() == [[7, -1, 4], [1, 5, -9]]
    for act in (lambda: xp.reshape(x.T, -1, copy=False), lambda: xp.asarray(x, xp.int8, copy=False)):
        with pytest.raises(ValueError, match="copy"):
            act()


def step(xp, x):
    y = xp.where(x > 0, xp.sqrt(xp.abs(x)), x / xp.std(x)) + xp.roll(x, 1, 1) - xp.median(x, 0)
    y[y < 0] = 0
    y[xp.argmax(x, 1) % 2] = x[0].astype(np.int32)
    x[...] = y.astype(np.float16) / (1 + xp.max(y))


@pytest.mark.extended
def test_a_graph_records_array_code_so_none_of_it_needs_the_host(device):
    x, expected = mc.asarray(X, device=device), X.copy()
    with device, mc.capture() as graph:
        step(xp, x)
    for _ in range(2):
        graph.replay()
        step(np, expected)
    assert_allclose(x.numpy(), expected, atol=2e-3)


@pytest.mark.extended
def test_warm_calls_run_no_python_and_serve_other_lengths(monkeypatch):
    step(xp, mc.asarray(X))
    calls, wider = [], np.float32([[3, -1, 4, 2], [1, 5, -9, 0]])
    step(xp, mc.asarray(wider))
    monkeypatch.setattr(Traced, "_run", lambda self, *args, **keywords: calls.append(self))
    monkeypatch.setattr(Traced, "_run_and_trace", Traced._run)
    wider = np.tile(wider[:, :3], 2)
    step(xp, x := mc.asarray(wider))
    step(np, wider)
    assert calls == []
    assert_allclose(x.numpy(), wider, atol=2e-3)


def test_a_registered_operator_serves_the_namespace():
    x = xp.ones(2)
    assert (x + x).tolist() == [2, 2]
    mc.ops.register("add")(mine := lambda a, b: "mine")
    try:
        assert x + x == "mine"
    finally:
        mc.ops.unregister("add", mine)
    assert (x + x).tolist() == [2, 2]


@pytest.mark.extended
def test_scipy_runs_on_it(python):
    pytest.importorskip("scipy", "1.17")
    script = """
        from scipy import cluster, integrate, special, stats

        x = np.arange(1.0, 13).reshape(3, 4) ** 2
        for function in (special.logsumexp, special.softmax, stats.zscore, cluster.vq.whiten, integrate.trapezoid):
            found = function(mc.asarray(x, device="cpu"))
            assert isinstance(found, mc.Array)
            np.testing.assert_allclose(found.numpy(), function(x), rtol=1e-12)
    """
    python(script, SCIPY_ARRAY_API="1")


@pytest.mark.extended
def test_scikit_learn_runs_on_it(python):
    pytest.importorskip("sklearn", "1.8")
    script = """
        import sklearn
        from sklearn import decomposition, discriminant_analysis, linear_model, naive_bayes, preprocessing

        x = np.random.default_rng(0).normal(size=(40, 3)) * [1, 2, 3]
        y = (x.sum(axis=1) > 0).astype(int)
        for estimator, method in [
            (preprocessing.StandardScaler(), "transform"),
            (decomposition.PCA(2, svd_solver="full"), "transform"),
            (linear_model.Ridge(solver="svd"), "predict"),
            (discriminant_analysis.LinearDiscriminantAnalysis(), "predict_proba"),
            (naive_bayes.GaussianNB(), "predict_proba"),
        ]:
            expected = getattr(sklearn.clone(estimator).fit(x, y), method)(x)
            with sklearn.config_context(array_api_dispatch=True), mc.device("cpu"):
                found = getattr(estimator.fit(mc.asarray(x), mc.asarray(y)), method)(mc.asarray(x))
            assert isinstance(found, mc.Array)
            np.testing.assert_allclose(found.numpy(), expected, atol=1e-12)
    """
    python(script, SCIPY_ARRAY_API="1")


def test_a_function_of_several_steps_is_traced_on_numpys_arrays(monkeypatch):
    with mc.device("cpu"):
        xp.outer(np.ones(4), np.ones(5))
        monkeypatch.setattr(xp.outer, "_body", None)
        first, second = (xp.outer(np.arange(4.0), np.full(5, value)) for value in (2.0, 3.0))
    assert type(first) is np.ndarray and first.flags.c_contiguous
    assert (first[3].tolist(), second[3].tolist()) == ([6] * 5, [9] * 5)
