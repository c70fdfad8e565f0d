"""What a kernel reads from outside itself is a watched constant or a hidden argument."""

import enum
import types
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import manycore as mc
from manycore import lang
from tests.unit.compiler.support import load, translate


def launcher(function):
    kernel = mc.kernel(function)

    def launch():
        out = np.zeros(1)
        kernel(out, grid=1, device="cpu")
        return out[0]

    return launch


def test_every_kind_of_change_is_seen(tmp_path):
    module = load(
        tmp_path,
        """
        import types
        SCALE, TABLE = 1, np.array([0.0])
        library, settings = types.ModuleType("library"), types.SimpleNamespace(gain=0)
        library.OFFSET = 0
        def helper(x, by=0, *, plus=0): return x + by + plus
        def other(x, by=0, *, plus=0): return x + by + plus + 1000
        def kernel(out): out[0] = helper(abs(SCALE) + library.OFFSET + settings.gain + TABLE[0])
        """,
    )
    launch = launcher(module.kernel)
    total = 1
    assert launch() == total
    for holder, name, value, gain in [
        (module, "SCALE", -3, 2),
        (module, "TABLE", np.array([10], np.int8), 10),
        (module.library, "OFFSET", 20, 20),
        (module.settings, "gain", 0.5, 0.5),
        (module.helper, "__defaults__", (100,), 100),
        (module.helper, "__kwdefaults__", {"plus": 200}, 200),
        (module.helper, "__code__", module.other.__code__, 1000),
        (module, "abs", float, -6),
    ]:
        setattr(holder, name, value)
        total += gain
        assert launch() == total, name


class Table(NamedTuple):
    size: int
    values: np.ndarray


def test_a_tuple_with_an_array_keeps_its_numbers_constant():
    table = Table(2, np.array([5.0]))

    def kernel(out):
        out[0] = len(mc.local(table.size, np.int8)) + table.values[0]

    launch = launcher(kernel)
    for size in range(1, 6):
        table = Table(size, np.array([10.0 * size]))
        assert launch() == 11 * size


def test_an_array_as_a_default():
    weights = np.array([2.0])

    def weigh(x, by=weights):
        return x * by[0]

    def kernel(out):
        out[0] = weigh(3) + weigh(4)

    launch = launcher(kernel)
    assert launch() == 14
    weights[0] = 1
    assert launch() == 7
    assert len(translate(kernel, np.zeros(1)).hidden) == 1


def test_a_constant_branch_is_not_typed():
    class Mode(enum.Enum):
        FAST, SLOW = 1, 2

    mode, options = Mode.FAST, types.SimpleNamespace(name="plain", extra=None)

    def kernel(out):
        if mode is Mode.SLOW or options.name not in ("plain", "simple") or options.extra is not None:
            out[0] = open(out)  # noqa: SIM115
        out[0] = mode.value

    assert launcher(kernel)() == 1


def test_annotations_of_parameters():
    def kernel(a: mc.Const[int], b: "mc.Array[np.float32, 2]", c: "mc.Const[Unknown]", d: "Unknown", e: mc.Const): ...  # noqa: F821

    assert lang.parameter_annotations(kernel) == {
        "a": lang.ConstAnnotation(int),
        "b": lang.ArrayAnnotation(np.float32, (None, None)),
        "c": lang.ConstAnnotation(),
        "e": lang.ConstAnnotation(),
    }


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("mc.Array[str]", "element type"),
        ("mc.Array[int, -1]", "a rank"),
        ("mc.Array[Unknown, 1]", "can't be evaluated"),
    ],
)
def test_bad_annotations(written, words):
    def kernel(a): ...

    kernel.__annotations__["a"] = written
    with pytest.raises(mc.CompileError, match=words):
        lang.parameter_annotations(kernel)


def test_slices_ranges_and_limits_as_constants():
    inner, odd = slice(1, -1), range(1, 8, 2)

    def kernel(out):
        for k in odd:
            out[0] += k * len(mc.local(5, int)[inner]) + float(ml_dtypes.finfo(ml_dtypes.bfloat16).eps)

    assert launcher(kernel)() == 16 * 3 + 4 / 128


CLASSES = """
    import functools
    class Base:
        def __call__(self): return 1
        def method(self): return 1
        @classmethod
        def of_class(cls): return 1
        @staticmethod
        def static(): return 1
        @property
        def size(self): return 1
    class Other:
        __call__ = method = two = lambda self: 2
        of_class, static, size = classmethod(two), staticmethod(lambda: 2), property(two)
    class Middle(Base): pass
    class Model(Middle): pass
    class Pair(typing.NamedTuple):
        a: int
        b: int
        def method(self): return 1
    class Twin(Pair):
        __slots__ = ()
        method = Other.two
    def helper(by=1): return by
    model, pair, part = Model(), Twin(1, 1), functools.partial(helper)
    pair.__class__ = Pair
"""
USES = ["model()", "model.method()", "model.of_class()", "model.static()", "model.size", "2 - isinstance(model, Base)"]


@pytest.mark.parametrize(
    ("use", "change"),
    [
        *((use, change) for use in USES for change in ("model.__class__ = Other", "Model.__bases__ = (Other,)")),
        ("model()", "Middle.__call__ = Other.two"),
        ("model.method()", "Middle.method = Other.two"),
        ("model.method()", "model.method = lambda: 2"),
        ("Model.of_class()", "Middle.of_class = Other.static"),
        ("pair.method()", "pair.__class__ = Twin"),
        ("pair.method()", "Pair.method = Other.two"),
        ("pair.a", "Pair.a = property(Other.two)"),
        ("pair[0]", "Pair.__getitem__ = lambda self, index: 2"),
        ("len(pair) - 1", "Pair.__len__ = lambda self: 3"),
        ("part()", "part.keywords['by'] = 2"),
    ],
)
def test_a_swapped_class_base_or_method_is_seen(tmp_path, use, change):
    module = load(tmp_path, f"{CLASSES}    def kernel(out): out[0] = {use}\n    def change(): {change}\n")
    launch = launcher(module.kernel)
    assert launch() == launch() == 1
    module.change()
    assert launch() == 2
