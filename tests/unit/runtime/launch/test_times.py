"""datetime64 and timedelta64 in kernels, against NumPy's own arrays."""

import pickle

import numpy as np
import pytest

import manycore as mc

NAT = -(2**63)
START = np.datetime64("2020-01-01")
HOLIDAYS = np.array(["2020-12-25", "NaT"], "M8[D]")


def counts(reach):
    return np.array([NAT, *range(-400, 400, 7), *np.random.default_rng(0).integers(-reach, reach, 300)])


@mc.kernel
def convert(source, target):
    target[mc.global_id(0)] = source[mc.global_id(0)]


@pytest.mark.parametrize(
    "units", ["D M", "M D", "ns Y", "3M W", "W 2Y", "Y 5M", "M 7h", "ms 15m", "W 3D", "D s", "us D", "2D 3D"]
)
def test_units_convert_as_in_numpy(units):
    old, new = units.split()
    source = counts(2**62 if old in ("ns", "us") else 10**6).view(f"M8[{old}]")
    target = np.empty(source.shape, f"M8[{new}]")
    convert(source, target, grid=source.size)
    np.testing.assert_array_equal(target, source.astype(target.dtype))


@pytest.mark.parametrize("where", ["cpu", "debug"])
def test_globals_are_live_with_their_units(where, monkeypatch):
    @mc.kernel(float32=True)
    def wait(out):
        out[0] = (HOLIDAYS[0] - START) / np.timedelta64(1, "D") + np.isnat(HOLIDAYS[len(HOLIDAYS) - 1])

    out = np.zeros(1)
    wait(out, grid=1, device=where)
    assert out[0] == 360
    monkeypatch.setitem(globals(), "START", np.datetime64(int(START.astype(int)), "h"))
    wait(out, grid=1, device=where)
    assert out[0] == (HOLIDAYS[0] - START) / np.timedelta64(1, "D") + 1


def test_device_arrays_hold_times(device):
    @mc.kernel
    def delay(when: mc.Array["M8[D]", 1], by):  # noqa: F821
        when[mc.global_id(0)] += by

    when = mc.asarray(HOLIDAYS, device=device)
    with mc.capture() as graph:
        delay(when, np.timedelta64(1, "W"), grid=2)
    graph.replay(times=2)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(when[::-1])).numpy(), HOLIDAYS[::-1] + np.timedelta64(14, "D")
    )
    when.fill(START)
    assert (when == START).numpy().all()
    with pytest.raises(mc.LaunchError, match="is annotated"):
        delay(np.zeros(2, "M8[s]"), 1, grid=2)
    for operator in (mc.ops.sum, mc.ops.sort, lambda a: mc.ops.add(a, 1)):
        with pytest.raises(mc.LaunchError, match="operators take no times"):
            operator(when)
    with pytest.raises(BufferError, match="DLPack has no times"):
        np.from_dlpack(when, device="cpu")


@pytest.mark.parametrize(
    ("expression", "says"),
    [
        (lambda t: t[0] + t[1], r"np.add can't take a datetime64\[D\] and a datetime64\[D\]"),
        (lambda t: t[0] < 1.5, "np.less can't take"),
        (lambda t: max(t, t), "can't compute on the whole of a 1-D datetime64"),
        (lambda t: t[0] + np.timedelta64(1, "M"), "np.add can't take|no exact length"),
        (lambda t: t[0] - t[1], r"a timedelta64\[D\] can't be stored in an array of datetime64\[D\]"),
        (lambda t: t[0] if t[1] else t[1], "can't test the truth"),
        (lambda t: t[0].year, r"can't use `\.year`"),
        (lambda t: max(t[0], t[1].astype("M8[s]")), "the result would be"),
        (lambda t: t[0] if t[0] < t[1] else np.datetime64("NaT"), "on one path"),
        (lambda t: t[0].astype("M8[as]"), "too far apart"),
        (lambda t: np.datetime64("now"), "the time of the compile"),
        (lambda t: np.datetime64(np.int16(len(t)), "D"), "Give a Python int"),
        (lambda t: np.datetime64("soon"), r"datetime64\(\): "),
    ],
)
def test_refusals(expression, says):
    @mc.kernel
    def use(t):
        t[0] = expression(t)

    with pytest.raises(mc.CompileError, match=says):
        use(HOLIDAYS.copy(), grid=1)


def test_the_other_byte_order_is_refused():
    with pytest.raises(mc.LaunchError, match="non-native byte order"):
        convert(HOLIDAYS.astype(HOLIDAYS.dtype.newbyteorder()), HOLIDAYS.copy(), grid=1)
