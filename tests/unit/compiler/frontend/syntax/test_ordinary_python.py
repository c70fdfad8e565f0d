"""Lists, comprehensions, inner functions and `match`: against CPython itself, and what is refused."""

import sys
import textwrap
import types

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.frontend.builtins import iterables
from manycore.conformance.topics import ordinary_python
from manycore.conformance.values import between, blank
from tests.unit.compiler.frontend.test_errors import underlined
from tests.unit.compiler.support import agrees, codes, load, translate


@pytest.mark.parametrize("name", ordinary_python.OF_INTEGERS)
def test_the_conformance_cases_are_cpythons(name):
    agrees(ordinary_python.OF_INTEGERS[name], between(-4, 9, (20, 6), seed=1), blank((20, 16)), grid=20)


HEAD = """
import functools, operator
k = 7
GRAVITY = (0.0, -9.8)
class Vector(typing.NamedTuple):
    x: float
    def __add__(self, other): return Vector(self.x + other.x + 100)
def kernel(yes, no, n, f32, u8, field):
"""
ARGUMENTS = True, False, 2, np.float32(5), np.ones(4, np.uint8), np.zeros((4, 4), np.float32)


def kernel_of(folder, body):
    return load(folder, HEAD + textwrap.indent(body, "    ") + "\n").kernel


PRINTED = {
    "items promote where paths meet": ("v = [1, 2]\nif no:\n  v[0] = f32\nprint(v)", "[np.float32(1.0), 2]"),
    "a run-time index promotes them all": ("v = [1, 2]\nv[n - 1] = 0.5\nprint(v)", "[1.0, 0.5]"),
    "in a helper": ("v = [1]\ndef f():\n  if yes:\n    return\n  v[0] = 0.5\nf()\nprint(v)", "[1.0]"),
    "lists that a name may stand for": ("a, b = [1], [0.5]\nv = a if yes else b\nprint(v, a)", "[1.0] [1.0]"),
    "an update of mixed items": ("v = [0.1, f32]\nv[n - 2] += 1e-9\nprint(v[0] == np.float32(0.1))", "True"),
    "a dead list": ("if yes:\n  v = [1000]\nelse:\n  v = [u8[0]]\nprint(1)", "1"),
    "an empty sum": ("print([sum(f32 for _ in range(n - 2))])", "[np.float32(0.0)]"),
    "unrolled clauses": (
        "print([(v if yes else f32 * 0 + v) for v in (1, 2j)])",
        "[np.float32(1.0), np.complex64(2j)]",
    ),
    "a target hides a global": ("print([k for k in range(2)], k)", "[0, 1] 7"),
    "a target leaves a local alone": (
        "j = 3\nif yes:\n  j = 4\nv = [j for j in range(2)]\nprint(j)",
        "4",
    ),
    "a guard's captures keep their own types": (
        "match [[n], [0.5], n]:\n  case [a, b, *c] if yes:\n    print(a, b, c)",
        "[2] [0.5] [2]",
    ),
    "alternatives' captures keep their own types": (
        "match n, n, n, 0.5:\n  case ((2, a, b, _) | (3, a, _, b)) | (_, a, b, _):\n    print(a, b)",
        "2 2.0",
    ),
    "a loop sees changes": ("v = [1, 2]\nfor item in v:\n  v[1] = 9\n  print(item, end='')", "19"),
    "`:=` reaches the function": ("v = [(last := j) for j in (1, n)]\nprint(last)", "2"),
    "nested lists in a loop": (
        "m = [[1, 2], [3, 4]]\nfor _ in range(n + 1):\n"
        "  m = [[m[c][r] + 1 for c in range(2)] for r in range(2)]\nprint(m)",
        "[[4, 6], [5, 7]]",
    ),
    "two names for a carried list": (
        "a = b = [0]\nfor j in range(n + 1):\n  a[0] += 1\n  a = b = [b[0] * 2]\na[0] += 1\nprint(b)",
        "[15]",
    ),
    "a counter that outlives its maker": (
        "def make():\n  c = 0\n  def count():\n    nonlocal c\n    c += 1\n    return c\n  return count\n"
        "f, g = make(), make()\nfor _ in range(n):\n  f()\nprint(f(), g())",
        "3 1",
    ),
    "each call has its own types": (
        "f = lambda v: 1 if yes else v\nprint([f(2), f(f32), f(0.5)])",
        "[1, np.float32(1.0), 1.0]",
    ),
    "`match` needs no built-in's name": (
        "len = isinstance = 0\ndef f(v):\n  match v:\n    case (a, *b):\n      return b\nprint(f((1, n)), f(n))",
        "[2] None",
    ),
    "a pattern that fails captures nothing": ("a = 5\nmatch 1, n:\n  case a, 0: pass\nprint(a)", "5"),
    "a guard that fails leaves the captures": ("a = 5\nmatch 1, n:\n  case a, 2 if no: pass\nprint(a)", "1"),
    "a capture forgets the name's type": ("a = 0.5\nmatch n:\n  case 1 | 2 as a: print([a])", "[2]"),
    "`True` is neither 1 nor NumPy's": (
        "for v in (yes, no, n - 1, f32 > 0):\n  match v:\n    case True: print('t', end='')\n"
        "    case False: print('f', end='')\n    case _: print('-', end='')",
        "tf--",
    ),
    "`reduce` and `key` see changes": (
        "v = [1, 2, 3]\ndef f(a, b=0):\n  v[2] += 10\n  return a + b\nprint(functools.reduce(f, v), max(v, key=f))",
        "16 43",
    ),
    "a long `match`": (
        "match n:\n"
        + "".join(f"  case {j}:\n    v = {j * j}\n" for j in range(90))
        + "  case _:\n    v = 0.5\nprint(v)",
        "4.0",
    ),
    "a NamedTuple's operators": (
        "v = [Vector(1)]\nv[0] += Vector(n)\nprint(v, operator.add(Vector(1), Vector(2)))",
        "[Vector(x=103)] Vector(x=103)",
    ),
    "lists in an index": (
        "m = np.zeros((2, 2))\nm[[0, 1], [1, 0]] = 3, n\nm[[]] = 9\nprint(*m[[1, 0], 0], m[0][[False, True]][0])",
        "2.0 0.0 3.0",
    ),
    "`setitem` and `concat`": ("v = [1]\noperator.setitem(v, 0, n)\nprint(operator.concat(v, v))", "[2, 2]"),
    "among items, a NaN equals itself": (
        "x = f32 * math.nan\nv = [x, n]\n"
        "print(v == v, x in v, x in {x}, (v,) <= (v,), operator.eq(v, v),\n"
        "  operator.contains(v, x), max((x, 1), (x, 2))[1])",
        "True True True True True True 2",
    ),
    "but no other NaN": (
        "w = np.full(2, f32 * math.nan)\nx = w[0]\n"
        "print([x] == [w[0]], tuple(w) == tuple(w), x in (math.nan, -x, x + 0, np.sqrt(x)), (float(x), 1) < (x, 2),\n"
        "  [math.nan] == [math.nan], min(range(n), key=lambda j: (w[j], -j)))",
        "False False False False True 0",
    ),
    "one of several lists equals itself": (
        "a, b = [f32 * math.nan], [f32]\nv = a if yes else b\nprint(v == v, [v] != [v])",
        "True False",
    ),
    "NaNs of unknown identity that don't matter": (
        "x = y = f32 * math.nan\nif no:\n  y = f32\nprint((x, 1) == (y, n), x in (y, x), (1, x) < (n, y))",
        "False True True",
    ),
    "`+=` on what np.where gives": ("v = np.where(yes, f32, 0)\nw = v + 1\nv += 1\nw += 1\nprint(v, w)", "6.0 7.0"),
    "`+=` on what NumPy makes of that": (
        "v = np.where(yes, f32, 0)\na, b, c = np.maximum(v, 0), np.where(yes, v, 0), np.float64(v)\n"
        "a += 1\nb += 2\nc += 3\nprint(v, a, b, c)",
        "5.0 6.0 7.0 8.0",
    ),
    "views with no axes": (
        "w = np.zeros(1)\nv = np.real(w[0, ...])\nv += 1\nv = np.flip(w[0, ...])\nv += 1\nprint(w[0], v)",
        "1.0 2.0",
    ),
    "a row is no sequence": ("match field[0]:\n  case [*_]: print(1)\n  case _: print(2)", "2"),
    "`index` and `count`": (
        "x = f32 * math.nan\nv = [x + 1, n, x, 2.0]\nprint(v.index(x), v.count(x), v.count(2), (1, 2, n).index(n))",
        "2 1 2 1",
    ),
    "`sum` adds each item as it comes": (
        "v = np.zeros(1)\nprint(sum(operator.iadd(v, 1) for _ in range(3))[0])",
        "6.0",
    ),
    "constants": ("print(operator.pow(2, -1), np.zeros(sum(j for j in range(3))).size)", "0.5 3"),
    "NumPy's operands": ("print(*(f32 + [1, 2]), *(u8[:2] == [1, 2]), [1] * np.int8(2))", "6.0 7.0 True False [1, 1]"),
}


@pytest.mark.parametrize("device", ["cpu", "debug"])
@pytest.mark.parametrize("name", PRINTED)
def test_what_is_printed(tmp_path, capsys, name, device):
    body, printed = PRINTED[name]
    mc.kernel(kernel_of(tmp_path, body))(*ARGUMENTS, grid=1, device=device)
    assert capsys.readouterr().out.strip() == printed


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("test", ["[x] == [y]", "x in (n, y)", "(x, 1) < (y, 2)", "[y].count(x)", "(y, x).index(x)"])
def test_nans_of_unknown_identity_are_a_fault(tmp_path, test, checked):
    function = kernel_of(tmp_path, f"x = y = f32 * math.nan\nif no:\n  y = f32\nfield[0, 0] = {test}")
    with pytest.raises(mc.KernelError, match="whether two NaNs are one object") as caught:
        mc.kernel(function, checked=checked)(*ARGUMENTS, grid=1, device="cpu")
    assert underlined(f"{caught.value}\nno hint") == test


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_the_index_of_a_missing_item_is_a_fault(tmp_path, device):
    with pytest.raises(mc.KernelError, match=r"ValueError.*not in"):
        mc.kernel(kernel_of(tmp_path, "[1, 3].index(n)"), checked=False)(*ARGUMENTS, grid=1, device=device)


# The kernel's body, the text that is underlined, and words of the message.
REFUSED = [
    ("[math.nan] == [float('nan')]", "[math.nan] == [float('nan')]", "two NaNs are one object"),
    ("match u8[1:]:\n  case [a, *b]: pass", "[a, *b]", "may match a memoryview"),
    ("v = w = np.where(yes, f32, 0)\nv += 1\nprint(w)", "v += 1", "under its other names too"),
    ("v = np.where(yes, f32, 0)\nv += np.float64(1)", "v += np.float64(1)", "would keep its type"),
    ("v = isinstance(np.where(yes, 1, 0), np.ndarray)", "isinstance(np.where(yes, 1, 0), np.ndarray)", "its class"),
    ("v = max(u8[0, ...], 0)\nu8[0] = 7\nprint(v)", "max(u8[0, ...], 0)", "may change while it is in use"),
    ("v = np.asarray(np.where(yes, 1, 0))", "np.asarray(np.where(yes, 1, 0))", "would give a view"),
    ("v = []\nv.append(1)", "v.append", "would change the length"),
    ("v = [1]\nv += [2]", "v += [2]", "would change the length"),
    ("v = [1, 2]\nv[:1] = 3, 4", "v[:1]", "2 items in the place of 1"),
    ("v = [0] * n", "[0] * n", "a list's length must be known"),
    ("v = [1] if yes else [1, 2]", "yes", "a list of 1 on one path and a list of 2"),
    ("v = [None] * 3\nv[n] = 1", "v[n]", "[0] * 3"),
    ("v = [None]\nif yes:\n  v[0] = 1\nw = v[0]", "v[0]", "an item of this list can't be used"),
    ("v = [0] * 257\nv[n] = 1", "v[n]", "mc.local"),
    ("v = [1, 2][n:]", "[1, 2][n:]", "a slice of a list"),
    ("m = [[0], [0]]\nfor j in range(n):\n  m[j] = [j]\nw = m[0]", "m[j]", "`v[:] = ...`"),
    ("v = [j for j in range(n)]", "range(n)", "a list needs to know the number"),
    ("v = [j for j in range(3) if j < n]", "j < n", "decided at run time"),
    ("v = {j for j in (1, 2)}", "{j for j in (1, 2)}", "can't have sets"),
    ("v = (j for j in (1, 2))", "v = (j for j in (1, 2))", "inside the call of sum"),
    ("for v in (j for j in (1, 2)): pass", "(j for j in (1, 2))", "Write its clauses as loops"),
    ("v = sum(u8[j] for j in range(n))", "sum(u8[j] for j in range(n))", "this total starts as a Python int"),
    ("any((w := j) for j in range(n))\nv = w", "w", "`:=` sets it in the loop"),
    (
        "v = functools.reduce(lambda a, b: (a,), range(n), 0)",
        "functools.reduce(lambda a, b: (a,), range(n), 0)",
        "no single type",
    ),
    ("v = min(1, 2, default=3)", "min(1, 2, default=3)", "only with one iterable"),
    ("v = next((1, 2))", "next((1, 2))", "needs a generator expression"),
    ("f = (lambda: 1) if yes else (lambda: 2)", "yes", "which inner function it is"),
    ("f = lambda: f()\nf()", "f()", "can't recurse"),
    ("f = lambda: v\nf()\nv = 1", "v", "may be unset"),
    ("f = lambda a: a\nf()", "f()", "needs a value for `a`"),
    ("@abs\ndef f(): pass", "abs", "can't have a decorator"),
    ("def f():\n  global k\nf()", "global k", "can't have `global`"),
    ("match n:\n  case Vector(1): pass", "match n:", "Name its fields"),
    ("operator.delitem(u8, 0)", "operator.delitem(u8, 0)", "can't be called in a kernel"),
    ("operator.concat(n, n)", "operator.concat(n, n)", "two tuples or two lists"),
    ("def f():\n  if False: yield", "def f():", "can't be a generator"),
    ("v = [0]\nv[0] = v\nprint(v)", "v", "may hold itself"),
    ("a, b = [[0]], [[0]]\nif yes:\n  a[0] = b\nelse:\n  b[0] = a\nprint(a)", "a", "may hold itself"),
    ("v = sum(map(abs, u8))", "map(abs, u8)", "`f(x) for x in items`"),
    ("[2, n].sort()", "[2, n].sort", "np.sort"),
    # Hints that mend
    ("v = GRAVITY * f32", "GRAVITY * f32", "`np.array(GRAVITY) * f32`"),
    ("v = (n + 0.5) * GRAVITY", "(n + 0.5) * GRAVITY", "`(n + 0.5) * np.array(GRAVITY)`"),
    ("v = GRAVITY - [1, 2]", "GRAVITY - [1, 2]", "`np.array(GRAVITY) - np.array([1, 2])`"),
    ("v = GRAVITY\nv *= 0.5", "v *= 0.5", "`np.array(v) * 0.5`"),
    ("v = -GRAVITY", "-GRAVITY", "`-np.array(GRAVITY)`"),
    ("for j in prange(n): pass", "prange", "`i = mc.global_id(0)`"),
]


@pytest.mark.parametrize(("body", "culprit", "words"), REFUSED, ids=[case[0] for case in REFUSED])
def test_refusals(tmp_path, body, culprit, words):
    with pytest.raises(mc.CompileError) as caught:
        translate(kernel_of(tmp_path, body), *ARGUMENTS)
    assert words in str(caught.value)
    assert underlined(str(caught.value)) == culprit


@pytest.mark.parametrize(
    "use", ["u8[0] = field[cell]", "v = field[cell]\nif v > 0: pass", "u8[0] = math.sin(field[cell])"]
)
def test_a_vector_that_was_meant_as_a_position(tmp_path, use):
    body = f"cell = np.array([1, n])\n{use}"
    with pytest.raises(mc.CompileError, match=r"write `field\[tuple\(cell\)\]`"):
        translate(kernel_of(tmp_path, body), *ARGUMENTS)
    translate(kernel_of(tmp_path, body.replace("[cell]", "[tuple(cell)]")), *ARGUMENTS)


def test_numbas_parallel_loop():
    numba = types.ModuleType("numba")
    numba.prange = type("prange", (), {"__module__": "numba.misc.special", "__new__": lambda _, *given: range(*given)})

    def fill(out):
        for k in numba.prange(out.size):
            out[k] = k

    with pytest.raises(mc.CompileError, match="The grid is the parallel loop"):
        translate(fill, np.zeros(3))
    for device in ("cpu", "debug"):
        mc.kernel(lambda out: fill(out))(out := np.zeros(3), grid=1, device=device)
        assert out.tolist() == [0, 1, 2]


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_a_comprehension_is_no_call_in_a_fault(tmp_path, device):
    body = "f = lambda: sum([u8[j * 9] for j in (0, 1)][0] for _ in range(1))\nf()"
    with pytest.raises(mc.KernelError) as caught:
        mc.kernel(kernel_of(tmp_path, body))(*ARGUMENTS, grid=1, device=device)
    assert [line.partition(", in ")[2] for line in str(caught.value).splitlines() if "File" in line] == ["", "<lambda>"]


def test_lists_that_swap_in_a_deep_nest_settle_without_doubling_the_work(tmp_path):
    loops = "".join(f"{' ' * depth}for _ in range(n):\n" for depth in range(18))
    translate(kernel_of(tmp_path, f"a, b = [0], [1]\n{loops}{' ' * 18}a, b = b, a\nu8[0] = a[0]"), *ARGUMENTS)


def test_a_list_leaves_no_memory_behind(tmp_path):
    body = "v = [0.0] * 4\nfor j in range(n):\n  v[j] += f32\nfield[0, 0] = v[n]"
    assert [code for code in codes(translate(kernel_of(tmp_path, body), *ARGUMENTS)) if code in ("load", "store")] == [
        "store"
    ]


@pytest.mark.parametrize("compensates", [False, True])
def test_the_sum_of_python_floats_follows_pythons_version(monkeypatch, compensates):
    def kernel(x, out):
        out[0] = sum(float(value) for value in x)
        out[1] = sum([float(x[0]), float(x[1]), float(x[2])])
        out[2] = sum([float(x[0]), float(x[1]), float(x[2]), x[1] - 1])

    assert iterables.COMPENSATES is (sys.version_info >= (3, 12))
    monkeypatch.setattr(iterables, "COMPENSATES", compensates)
    mc.kernel(kernel)(np.array([1e100, 1, -1e100]), out := np.zeros(3), grid=1, device="cpu")
    assert out.tolist() == [compensates] * 3
