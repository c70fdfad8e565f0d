"""The rules for merge points, written out. The oracle takes these types from the front end, so it can't vouch for them.

In each case `yes` and `no` are known only at run time, as are the numbers that are named after their types.
"""

import textwrap

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import load

HEAD = """
def show(*values):
    for value in values:
        print(f"{value!r}", end=" ")
def either(first, a, b):
    if first:
        return a
    return b
def kernel(yes, no, i8, u8, i32, f16, f32, f64, n):
"""
ARGUMENTS = True, False, np.int8(1), np.uint8(2), np.int32(3), np.float16(4), np.float32(5), np.float64(6), 2

PROMOTIONS = [
    ("True", "7", "1"),
    ("7", "0.5", "7.0"),
    ("7", "1j", "(7+0j)"),
    ("7", "i8", "np.int8(7)"),
    ("True", "u8", "np.uint8(1)"),
    ("7", "f16", "np.float16(7.0)"),
    ("0.5", "f32", "np.float32(0.5)"),
    ("0.5", "i8", "np.float64(0.5)"),
    ("i8", "u8", "np.int16(1)"),
    ("i8", "f16", "np.float16(1.0)"),
    ("i32", "f32", "np.float64(3.0)"),
    ("f16", "f32", "np.float32(4.0)"),
    ("f32", "1j", "np.complex64(5+0j)"),
    ("f64", "f32", "np.float64(6.0)"),
]

POINTS = {
    "a branch": ("v = 1\nif no:\n  v = f32\nshow(v)", "np.float32(1.0)"),
    "a constant condition": ("v = 1\nif 1 > 2:\n  v = f32\nshow(v)", "1"),
    "a branch that leaves": ("v = 1\nif no:\n  v = f32\n  return\nshow(v)", "1"),
    "a variable that is not read again": ("v = 1000\nif no:\n  v = i8\nv = 2\nshow(v)", "2"),
    "a long chain": (
        "if yes:\n  v = i8\n" + "elif no:\n  v = 0\n" * 7 + "else:\n  v = i32\nshow(v)",
        "np.int32(1)",
    ),
    "the items of a tuple": (
        "a, (b, c) = (1, (i8, 2)) if yes else (f32, (i32, 3))\nshow(a, b, c)",
        "np.float32(1.0) np.int32(1) 2",
    ),
    "an array": ("v = np.ones(2, np.int8) if yes else np.ones(2, np.float32)\nshow(v[0])", "np.float32(1.0)"),
    "and, or": ("show(0 or i8 or f32, i8 and i32, n > 5 and 0.5)", "np.float32(1.0) np.int32(3) 0.0"),
    "a chain of comparisons": ("show(n < 0 < f32)", "np.False_"),
    "an assignment that is skipped": ("v = 1\nif no and (v := f32) > 0:\n  return\nshow(v)", "np.float32(1.0)"),
    "an index into a tuple": ("show((f32, i8, 7)[n], (f32, i8, 7)[2])", "np.float32(7.0) 7"),
    "returns, for each call": ("show(either(yes, 1, f32), either(yes, 1, i8))", "np.float32(1.0) np.int8(1)"),
    "the head of a loop": ("v = 0\nfor _ in range(n):\n  show(v)\n  v += f32", "np.float32(0.0) np.float32(5.0)"),
    "a loop that never runs": ("v = 0\nwhile no:\n  v += f32\nshow(v)", "np.float32(0.0)"),
    "a type that widens twice": (
        "a = b = 0\nfor _ in range(n - 1):\n  a, b = b, f32\nshow(a)",
        "np.float32(0.0)",
    ),
    "a break": ("v = i8\nfor k in range(n):\n  if no:\n    v = i32\n    break\nshow(v)", "np.int32(1)"),
    "a continue": (
        "v = 0\nfor t in (1, 2):\n  show(v)\n  v = t\n  if yes:\n    continue\n  v = f32\nshow(v)",
        "0 np.float32(1.0) np.float32(2.0)",
    ),
    "each unrolled iteration": ("for t in (i8, f32, 7):\n  show(either(no, t, 0))", "np.int8(0) np.float32(0.0) 0"),
    "an unrolled loop that runs out": (
        "v = 0\nfor v, _ in zip((1, 2, f32), range(n)):\n  pass\nshow(v)",
        "np.float32(2.0)",
    ),
    "a counter that is never set": (
        "for k in range(n - 2):\n  pass\nif no:\n  k = f32\nshow(k if no else 1)",
        "np.float32(1.0)",
    ),
    "a constant power": ("e = -2\nshow(2**e)", "0.25"),
}


@pytest.fixture(params=["debug", "cpu"])
def shown(request, tmp_path, capsys):
    def run(body):
        kernel = mc.kernel(load(tmp_path, HEAD + textwrap.indent(body, "    ")).kernel)
        kernel(*ARGUMENTS, grid=1, device=request.param)
        return capsys.readouterr().out.strip()

    return run


def test_numbers_promote_as_in_numpy_whichever_branch_is_taken(shown):
    body = "".join(f"show({a} if yes else {b}, {b} if no else {a})\n" for a, b, _ in PROMOTIONS)
    assert shown(body).split() == [merged for *_, merged in PROMOTIONS for _ in range(2)]


@pytest.mark.parametrize("name", POINTS)
def test_each_kind_of_merge_point(name, shown):
    body, expected = POINTS[name]
    assert shown(body) == expected
