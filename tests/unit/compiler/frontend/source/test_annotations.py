"""An annotation that Python leaves unevaluated is honoured or refused, unless it can't be one of ours."""

import pickle
import textwrap

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import PRELUDE, import_file


@pytest.fixture
def postponed(tmp_path):
    def load(text):
        path = tmp_path / "postponed.py"
        path.write_text("from __future__ import annotations\n" + PRELUDE + textwrap.dedent(text))
        return import_file(path)

    return load


ROWS = "mc.Array[np.float64, (None, width)]"
BODY = "out[0] = x[0].sum()"


@pytest.mark.parametrize("device", ["cpu", "debug"])
@pytest.mark.parametrize(
    "text",
    [
        f"def make(width):\n @mc.kernel\n def k(x: {ROWS}, out): {BODY}\n return k",
        f"def make(width):\n @mc.kernel\n def k(x: '{ROWS}', out): {BODY}\n return k",
        f"width = 9\ndef make(width):\n def k(x: {ROWS}, out): {BODY}\n return mc.kernel(k, fastmath=True)",
        f"def make(width):\n Rows = {ROWS}\n @mc.kernel\n def k(x: Rows, out): {BODY}\n return k",
        f"def make(width):\n def inner():\n  @mc.kernel\n  def k(x: {ROWS}, out): {BODY}\n  return k\n return inner()",
        f"def make(width):\n class C:\n  Rows = {ROWS}\n  @mc.kernel\n  def k(x: Rows, out): {BODY}\n return C.k",
        f"ks = {{}}\nfor width in (3, 4):\n @mc.kernel\n def k(x: {ROWS}, out): {BODY}\n ks[width] = k\nmake = ks.get",
        f"@mc.kernel\ndef k(x: Rows, out): {BODY}\nwidth = 3\nRows = {ROWS}\nmake = lambda _: k",
    ],
)
def test_it_sees_the_names_around_it(postponed, text, device):
    made, out = postponed(text).make(3), np.zeros(1)
    for kernel in (made, pickle.loads(pickle.dumps(made))):
        kernel(np.ones((2, 3)), out, grid=1, device=device)
        assert out[0] == 3
        with pytest.raises(mc.LaunchError, match=r"annotated mc.Array\[float64, \(None, 3\)\]"):
            kernel(np.ones((2, 4)), out, grid=1, device=device)


@pytest.mark.parametrize(
    "text",
    [
        "def make():\n Row = mc.Array[int]\n def k(x: Row): x[0] = 1\n return k",
        "Row = mc.Array[float]\ndef make():\n Row = mc.Array[int]\n def k(x: Row): x[0] = 1\n return k",
        "Row = mc.Array[float]\ndef make():\n Row = mc.Array[int]\n def k(x): y: Row = x\n return k",
        "if typing.TYPE_CHECKING:\n Row = mc.Array[int]\ndef k(x: Row): x[0] = 1\nmake = lambda: k",
        "if typing.TYPE_CHECKING:\n from shapes import Row\ndef k(x: Row): x[0] = 1\nmake = lambda: k",
        "if typing.TYPE_CHECKING:\n from shapes import Row\ndef k(x): y: Row = x\nmake = lambda: k",
        "def k(x): y: mc.Array[Row] = x\nmake = lambda: k",
    ],
)
def test_a_name_out_of_reach_is_refused(postponed, text):
    with pytest.raises(mc.CompileError, match="`Row` is"):
        mc.kernel(postponed(text).make())(np.zeros(1), grid=1)


@pytest.mark.parametrize("written", ["NDArray", "npt.NDArray[np.float64]", "NDArray | None", "'Sequence[float]'"])
def test_other_libraries_types_may_exist_for_type_checkers_only(postponed, written):
    module = postponed(f"""
        if typing.TYPE_CHECKING:
            from collections.abc import Sequence
            import numpy.typing as npt
            from numpy.typing import NDArray

        @mc.kernel
        def k(x: {written}):
            y: {written} = x
            y[0] = 1
    """)
    module.k(x := np.zeros(1), grid=1)
    assert x[0] == 1
