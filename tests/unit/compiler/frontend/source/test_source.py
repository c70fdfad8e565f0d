"""A kernel is compiled from the source of the function that is running, or not at all."""

import functools
import linecache
import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import PRELUDE, import_file, load, translate

KERNEL = "def kernel(out):\n    out[0] = math.floor(out[0]) + 1\n"


def result(function, *arguments):
    out = np.zeros(1)
    mc.kernel(function)(*arguments, out, grid=1, device="cpu")
    return out[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ 1", "+ 2"),
        ("+ 1", "+ 1.0"),
        ("+ 1", "- 1"),
        ("floor", "ceil"),
        ("+ 1\n", "+ 1\n    out[0] = 5\n"),
        ("def", "("),
    ],
)
def test_an_edited_function_is_refused(tmp_path, old, new):
    module = load(tmp_path, KERNEL)
    with open(module.__file__, "w") as file:
        file.write(PRELUDE + KERNEL.replace(old, new))
    with pytest.raises(mc.CompileError, match=r"no longer matches[\s\S]*reload"):
        result(module.kernel)


def test_an_edit_elsewhere_does_no_harm(tmp_path):
    module = load(tmp_path, KERNEL)
    with open(module.__file__, "w") as file:
        file.write(PRELUDE + KERNEL.replace("+ 1", "+ 9") + "\n\n" + KERNEL)
    assert result(module.kernel) == 1


def test_a_reload_gets_the_new_source(tmp_path):
    path = tmp_path / "reloaded.py"
    for number in (1, 2):
        path.write_text(PRELUDE + KERNEL.replace("1", str(number)))
        os.utime(path, (0, 0))
        assert result(import_file(path).kernel) == number


def test_a_relative_path_after_chdir(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(PRELUDE + KERNEL)
    (tmp_path / "results").mkdir()
    (tmp_path / "results/job.py").write_text("another = 'file'\n")
    monkeypatch.chdir(tmp_path)
    kernel, out = mc.kernel(runpy.run_path("job.py")["kernel"]), np.zeros(1)
    monkeypatch.chdir("results")
    kernel(out, grid=1)
    assert out[0] == 1


def test_no_source():
    names = {}
    exec(PRELUDE + KERNEL, names)
    with pytest.raises(mc.CompileError, match=r"can't be found[\s\S]*in a file or a notebook cell"):
        result(names["kernel"])


def test_a_notebook_cell(monkeypatch):
    lines = (PRELUDE + KERNEL).splitlines(keepends=True)
    monkeypatch.setitem(linecache.cache, "<cell-1>", (0, None, lines, "<cell-1>"))
    names = {}
    exec(PRELUDE, names)  # a notebook compiles statement by statement
    exec(compile("\n" * PRELUDE.count("\n") + KERNEL, "<cell-1>", "exec"), names)
    assert result(names["kernel"]) == 1


@pytest.mark.parametrize(
    ("encoding", "head", "newline", "indent"),
    [("utf-8-sig", "", "\r\n", "\t"), ("latin-1", "# coding: latin-1\n", "\n", " "), ("utf-8", "\f\n", "\r", "  ")],
)
def test_files_as_people_save_them(tmp_path, encoding, head, newline, indent):
    text = f"def première(out):\n{indent}été = 'é'; out[0] = 4\ndef mauvais(été):\n{indent}été[0] = été[0.5]\n"
    path = tmp_path / "café.py"
    path.write_bytes((head + text).replace("\n", newline).encode(encoding))
    module = import_file(path)
    assert result(module.première) == 4
    with pytest.raises(mc.CompileError) as caught:
        result(module.mauvais)
    assert "    été[0] = été[0.5]\n             ^^^^^^^^\n" in str(caught.value)


def test_rewritten_asserts():
    def kernel(x, out):
        assert x > 0 and np.isfinite(x), f"x is {x}"
        assert x < 10
        out[0] = x

    assert "@pytest_ar" in kernel.__code__.co_names
    assert result(kernel, 2) == 2
    with pytest.raises(mc.KernelError, match="assertion failed: x is -1"):
        result(kernel, -1)
    with pytest.raises(mc.KernelError, match="assertion failed: x < 10"):
        result(kernel, 11)


def test_lambdas_on_one_line():
    def kernel(f, out):
        out[0] = f(out[0] + 3)

    scale = 10
    functions = (lambda x: x + 1, lambda x: x * scale, (lambda y: lambda x, z=2: x * y * z)(7))
    assert [result(kernel, function) for function in functions] == [4, 30, 42]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return wrapper


class Model:
    OFFSET = 100

    def __init__(self):
        self.__rate = 3

    @doubled
    def apply(self, x, *, by=1):
        text = """
at the margin"""
        return x * self.__rate * by + len(text)

    def __call__(self, x):
        return x + Model.OFFSET

    @classmethod
    def shift(cls, x):
        return x + cls.OFFSET

    @staticmethod
    def negate(x):
        return -x


def test_decorators_methods_and_partials():
    model = Model()
    bound = functools.partial(model.apply, by=2)

    def kernel(out):
        x = out[0] + 1
        out[0] = model.apply(x, by=5) + model(x) + Model.shift(x) + model.shift(x) + model.negate(x) + bound(x)

    expected = np.zeros(1)
    kernel(expected)
    assert result(kernel) == expected[0]


def test_odd_layouts(tmp_path):
    text = """
    from math import sqrt
    from numpy import linalg
    class Settings:
        def two(self): return 2
    settings = Settings()
    if True:
        def kernel(
            out,
    ):
            out[0] = (sqrt(9) +
    settings.two())
    # a comment at the margin
            out[0] += \\
    1
            if False:
                linalg.norm(out)
    """
    assert result(load(tmp_path, text).kernel) == 6


def test_future_annotations(tmp_path):
    path = tmp_path / "future.py"
    body = "def kernel(n: mc.Const[int], out: mc.Array[float, 1]):\n v: int = len(mc.local(n, int))\n out[0] = v\n"
    path.write_text("from __future__ import annotations\n" + PRELUDE + body)
    assert result(import_file(path).kernel, 5) == 5


@pytest.mark.extended
def test_the_ir_is_the_same_under_any_hash_seed(tmp_path):
    path = tmp_path / "seeded.py"
    path.write_text(
        PRELUDE
        + """
from manycore.compiler import frontend, ir, signature
ONE, TWO = np.zeros(3), np.zeros(3)
def kernel(n):
    a = b = c = d = e = 0
    near, far = TWO, ONE
    for k in range(n):
        if k % 2:
            e, c, a, near, far = a + 1, d + near[0], b * 2, far, near
        else:
            b, d = c - e, d + k
    far[0] = a + b + c + d + e + k
found = frontend.translate(kernel, signature.Signature((signature.describe(1),), 1), signature.Options())
print(ir.to_text(found.program), [binding.name for binding, _ in found.hidden + found.constants])
"""
    )
    texts = {
        subprocess.check_output([sys.executable, path], env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "123"
    }
    assert len(texts) == 1
    assert b"loop" in texts.pop()


def test_a_function_is_needed():
    with pytest.raises(mc.CompileError, match="must be a Python function"):
        translate(print)
