"""Ways to translate and to run a function, shared by these tests."""

import copy
import importlib.util
import itertools
import textwrap
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_array_equal

import manycore as mc
from manycore import lang
from manycore.compiler import frontend, ir
from manycore.compiler.signature import Options, Signature, describe

PRELUDE = "import cmath, math, random, typing\nimport numpy as np\nimport manycore as mc\n"
_numbers = itertools.count()


def translate(function, *arguments, rank=1, group=None, dynamic=(), features=None, **options):
    signature = Signature(tuple(map(describe, arguments)), rank, group)
    translation = frontend.translate(function, signature, Options(**options), frozenset(dynamic), features=features)
    ir.verify(translation.program)
    return translation


def codes(translation):
    return [op.code for op in ir.operations(translation.program.body)]


def import_file(path):
    spec = importlib.util.spec_from_file_location(f"module{next(_numbers)}", path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def load(folder, text):
    """Imports `text` from a new file."""
    path = folder / f"kernels{next(_numbers)}.py"
    path.write_text(PRELUDE + textwrap.dedent(text), encoding="utf-8")
    return import_file(path)


def run_in_python(function, *arguments, grid):
    for item in range(grid):
        token = lang.work_item.set(SimpleNamespace(global_id=lambda axis, item=item: item, local=np.zeros))
        try:
            with np.errstate(all="ignore"):
                function(*arguments)
        finally:
            lang.work_item.reset(token)


def agrees(function, *arguments, grid, **options):
    """Asserts that the CPU device leaves in the arrays what CPython does."""
    translate(function, *arguments, **options)
    expected = copy.deepcopy(arguments)
    run_in_python(function, *expected, grid=grid)
    mc.kernel(function, **options)(*arguments, grid=grid, device="cpu")
    for result, wanted in zip(arguments, expected, strict=True):
        if isinstance(result, np.ndarray):
            assert_same(result, wanted)


def assert_same(result, wanted):
    if result.dtype.kind == "V":
        result, wanted = result.astype(np.float32), wanted.astype(np.float32)
    assert_array_equal(result, wanted)
    if result.dtype.kind == "f":
        assert_array_equal(np.signbit(result) & (result == 0), np.signbit(wanted) & (wanted == 0), "signs of zeros")
