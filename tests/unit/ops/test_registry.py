import contextlib
import subprocess
import sys

import numpy as np
import pytest

import manycore as mc
from manycore.ops import catalogue

X = np.arange(4, dtype=np.float32)


@pytest.fixture
def add(cpu):
    """Registers, for one test, an implementation that gives `answer` or calls it."""
    with contextlib.ExitStack() as stack:

        def add(name, answer, **conditions):
            function = answer if callable(answer) else lambda *args, **keywords: answer
            assert mc.ops.register(name, **conditions)(function) is function
            stack.callback(mc.ops.unregister, name, function)
            return function

        yield add


def test_the_most_specific_wins(add):
    both = add("sum", "both", backend="cpu", dtype="float32")
    backend = add("sum", "backend", backend="cpu")
    dtype = add("sum", "dtype", dtype=np.float32)
    assert mc.ops.sum(X) == mc.ops.sum(axis=0, a=X) == "both"
    assert mc.ops.sum([1, 2]) == "backend"
    assert mc.ops.sum(mc.asarray(X, device="debug")) == "dtype"
    with mc.device("debug"):
        assert mc.ops.sum([1, 2]) == 3
    listed = mc.ops.implementations("sum")
    assert [each[:3] for each in listed[:3]] == [
        (both, "cpu", np.float32),
        (backend, "cpu", None),
        (dtype, None, np.float32),
    ]
    assert listed[3].function(X) == 6


def test_the_newest_wins_and_may_decline(add):
    add("max", "old")
    add("max", lambda a, axis=None: "new" if axis is None else NotImplemented)
    assert (mc.ops.max(X), mc.ops.max(X, axis=0)) == ("new", "old")
    add("min", NotImplemented)
    assert mc.ops.min(X) == 0


def test_compress_goes_by_its_values(add):
    add("compress", "floats", dtype=np.float32)
    assert mc.ops.compress(X > 1, X) == "floats"


def test_an_override_changes_no_other_operator(add):
    add("min", "wrong")
    add("cumsum", "wrong")
    assert mc.ops.histogram(X, 2)[0].tolist() == [2, 2]


def test_a_new_operator(add):
    add("place", lambda scale, a, out=None: (scale, mc.current_device()), backend="debug")
    assert mc.ops.place(2, mc.asarray(X, device="debug")) == (2, mc.device("debug"))
    assert "place" in dir(mc.ops)
    with pytest.raises(mc.DeviceError, match="no implementation for float32 on cpu"):
        mc.ops.place(2, X)


def test_unregister():
    mc.ops.register("brief")(len)
    mc.ops.unregister("brief", len)
    assert not hasattr(mc.ops, "brief")
    with pytest.raises(mc.Error, match="was not registered"):
        mc.ops.unregister("sum", mc.ops.implementations("sum")[-1].function)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mc.ops.register("sum", backend="cdua"), "no back end 'cdua'.*cuda"),
        (lambda: mc.ops.register("sum", dtype="text"), "not a dtype"),
        (lambda: mc.ops.register("two words"), "Python name"),
        (lambda: mc.ops.register("register"), "is no operator"),
        (lambda: mc.ops.register("sum")(3), "must be a function"),
        (lambda: mc.ops.implementations("summ"), "no operator 'summ'.*sum"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(mc.Error, match=message):
        call()


def test_the_settings_go_by_what_is_declared(add):
    add("max", "repeats", deterministic=True)
    add("max", "vendor", vendor=True)
    add("wobble", "anything")
    assert mc.ops.max(X) == "vendor"
    for setting in ({"vendor_libraries": False}, {"deterministic": True}):
        with mc.settings.override(**setting):
            assert mc.ops.max(X) == "repeats"
    with mc.settings.override(deterministic=True), pytest.raises(mc.DeviceError, match="deterministic on"):
        mc.ops.wobble(X)


def test_the_first_array_decides_the_dtype(add):
    add("sub", "floats", dtype=np.float32)
    assert mc.ops.sub(1, X) == mc.ops.sub(X, [1]) == "floats"


def test_every_name_is_exported():
    assert set(catalogue.MODULES) == set(mc.ops.__all__) - {
        "Implementation",
        "implementations",
        "register",
        "unregister",
    }
    assert all(getattr(mc.ops, name).__name__ == name for name in catalogue.MODULES)


def test_is_imported_late():
    program = """
import sys, manycore as mc
assert "manycore.ops" not in sys.modules
assert mc.ops.rope and "sort" in dir(mc.ops)
assert set(mc.ops.catalogue.MODULES.values()) & set(sys.modules) == {"manycore.ops.nn.rotary"}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_plug_ins_are_loaded_by_their_operators(tmp_path):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    points = "[manycore.operators]\nrelu = extra\nmish = extra\nmax = absent\n"
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text(points)
    (tmp_path / "extra.py").write_text("import manycore as mc\nmc.ops.register('relu')(mc.ops.register('mish')(len))")
    program = """
import sys, manycore as mc
assert "mish" in dir(mc.ops) and mc.ops.max is not None and "extra" not in sys.modules
assert mc.ops.mish([1, 2]) == mc.ops.relu([1, 2]) == 2
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "the plug-in absent for mc.ops.max failed to load" in done.stderr


def test_an_operator_may_be_named_like_a_folder_of_the_built_in_ones():
    function = mc.ops.register("reduce")(lambda x: mc.ops.sum(x) + 1)
    try:
        assert mc.ops.reduce(np.ones(2)) == 3
    finally:
        mc.ops.unregister("reduce", function)
