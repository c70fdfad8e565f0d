"""Each refusal says what is wrong, points at it, and gives a hint."""

import textwrap

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import load, translate

AROUND = """
LIST, TABLE, NESTED = [1], {"a": 1}, (np.zeros(2), [1])
RECORDS = np.zeros(2, [("a", "U4")])
class Point(typing.NamedTuple):
    x: float
    y: float = 0.0
class Vector(typing.NamedTuple):
    x: float
    def __add__(self, other): return Vector(self.x + other.x)
class Box:
    def __len__(self): return 0
    def __eq__(self, other): return False
BOX = Box()
def helper(p, q=1): return p
def passes_on(**keywords): return helper(p=1, **keywords)
def ping(v): return pong(v)
def pong(v): return ping(v)
def sometimes(v):
    if v > 0:
        return v
def counts(): yield 1
@mc.kernel
def other(a): pass
def kernel(a, m, u8, u64, z, n, x):
    i = mc.global_id(0)
"""
ARGUMENTS = (
    *(np.zeros(4, np.float32), np.zeros((4, 4), np.int32), np.zeros(4, np.uint8), np.zeros(4, np.uint64)),
    *(np.zeros(4, np.complex64), 3, 0.5),
)

# The kernel's body, the text that is underlined, and words of the message.
CASES = [
    # Syntax
    ("try: pass\nfinally: pass", "try: pass", "can't have `try`"),
    ("with a: pass", "with a: pass", "can't have `with`"),
    ("del n", "del n", "can't have `del`"),
    ("import os", "import os", "top of the file"),
    ("class Inner: pass", "class Inner: pass", "`class`"),
    ("v = {1, 2}", "{1, 2}", "can't have sets"),
    ("v = {1: 2}", "{1: 2}", "NamedTuple"),
    ("return 1", "return 1", "returns nothing"),
    ("raise 3", "raise 3", "needs an exception"),
    ("global G\nG = 1", "G = 1", "can't assign to `G`"),
    ("a.flag = 1", "a.flag", "assign to an attribute"),
    # Names and paths
    ("v = missing", "missing", "`missing` is not defined"),
    ("if n: v = 1\na[i] = v", "v", "may be unset"),
    ("while n: v = n = 0\na[i] = v", "v", "may be unset"),
    ("for k in range(n): v = 1\na[i] = v", "v", "may be unset"),
    ("w = n and (v := 1)\na[i] = v", "v", "may be unset"),
    ("v = a\nif n: v = 1\nw = v", "v", "an int on one path and a 1-D float32 array on another"),
    ("v = a if n else m[0]", "n", "no single type"),
    ("f = 'a' if n else 'b'", "n", "decided at run time"),
    ("v = sometimes(x)", "sometimes(x)", "what sometimes returns has no single type"),
    ("t = 0\nfor v in u8: t += v\nm[0, 0] = t", "t += v", "np.int32(0)"),
    ("t = 0.0\nfor v in a: t = t + np.float16(v)\na[0] = t", "t + np.float16(v)", "np.float32(0)"),
    ("v = LIST[0]", "LIST", "Make it a tuple"),
    ("v = TABLE['a']", "TABLE", "is a dict"),
    ("v = NESTED[0]", "NESTED", "can't be passed"),
    ("v = RECORDS[0]", "RECORDS", "can't be passed"),
    ("v: np.float32 = 1.0", "v: np.float32 = 1.0", "never casts"),
    ("v: 'int(' = 1", "'int('", "can't be evaluated"),
    ("v: mc.Array[np.float32, 2] = a", "v: mc.Array[np.float32, 2] = a", "a 1-D float32 array"),
    ("v, w = 1, 2, 3", "v, w", "3 values can't be unpacked into 2"),
    ("v, w = a", "v, w", "at compile time"),
    # Numbers
    ("v = u64[i] + m[0, 0]", "u64[i] + m[0, 0]", "uint64 meets int32"),
    ("v = u8[i] + 300", "u8[i] + 300", "300 doesn't fit uint8"),
    ("u8[i] = -1", "u8[i]", "-1 doesn't fit uint8"),
    ("v = min(u8[i], 256)", "min(u8[i], 256)", "256 doesn't fit uint8"),
    ("a[i] = z[i]", "a[i]", "drop the imaginary part"),
    ("v = x & 1", "x & 1", "needs integers or bools"),
    ("v = ~x", "~x", "needs an integer or a bool"),
    ("v = z[i] % 2", "z[i] % 2", "isn't defined for complex"),
    ("v = z[i] < 2", "z[i] < 2", "have no order"),
    ("v = (a[0] > 0) - (a[1] > 0)", "(a[0] > 0) - (a[1] > 0)", "doesn't subtract bools"),
    ("v = -(a[0] > 0)", "-(a[0] > 0)", "no unary `-`"),
    ("v = n % 10**20", "n % 10**20", "np.uint64"),
    ("v = 10**10**10", "10**10**10", "over 4096 bits"),
    ("v = None + 1", "None + 1", "needs a number, not None"),
    ("v = math.sqrt(z[i])", "math.sqrt(z[i])", "needs a real number"),
    ("v = n is 3.0 + n", "n is 3.0 + n", "Use == for numbers"),
    ("v = n in n", "n in n", "a range or an array"),
    ("v = (n, n) in a", "(n, n) in a", "`in` on an array"),
    ("v = n < 'a'", "n < 'a'", "can't compare an int with a str"),
    ("v = BOX == 1", "BOX == 1", "can't compare a Box"),
    ("if BOX: pass", "BOX", "could change unseen"),
    ("if range(n): pass", "range(n)", "len(...) > 0"),
    ("v = '%d' % n", "'%d' % n", "f-string"),
    ("v = float('many')", "float('many')", "isn't a number"),
    ("v = round(x, 30)", "round(x, 30)", "at most 22 digits"),
    ("v = round(a[0] > 0, 1)", "round(a[0] > 0, 1)", "can't be rounded"),
    ("v = pow(n, 2, 2**64)", "pow(n, 2, 2**64)", "smaller modulus"),
    ("v = min(())", "min(())", "empty tuple"),
    ("v = mc.bitcast(x, np.int32)", "mc.bitcast(x, np.int32)", "keeps the size"),
    ("v = mc.bitcast(z[i], np.int64)", "mc.bitcast(z[i], np.int64)", "real numbers"),
    ("v = np.longdouble(x)", "np.longdouble(x)", "needs an element type"),
    ("v = np.gcd(x, x)", "np.gcd(x, x)", "isn't defined for float and float"),
    ("v = np.arcsin(z[i])", "np.arcsin(z[i])", "of a complex number"),
    ("v = np.reciprocal(n)", "np.reciprocal(n)", "1 / x"),
    ("v = np.iinfo(a.dtype)", "np.iinfo(a.dtype)", "np.iinfo fails here"),
    ("v = math.dist((x,), (x, x))", "math.dist((x,), (x, x))", "one length"),
    ("v = x.colour", "x.colour", "no attribute `colour`"),
    # Arrays and tuples
    ("v = np.cross(a, a)", "np.cross(a, a)", "`a: mc.Array[np.float32, (3,)]`"),
    ("v = np.cross(m, m)", "np.cross(m, m)", "`m: mc.Array[np.int32, (3, 3)]`"),
    ("v = np.cross(m[i], a)", "np.cross(m[i], a)", "`m: mc.Array[np.int32, (None, 3)]`"),
    ("v = m[0, a > 0]", "m[0, a > 0]", "can't be an index"),
    ("v = np.cross(np.zeros((99, 3)), a[:3])", "np.cross(np.zeros((99, 3)), a[:3])", "takes at most 256"),
    ("v = a[x]", "a[x]", "needs an integer, not a float"),
    ("v = a[n > 0]", "a[n > 0]", "mask"),
    ("v = a[i, i]", "a[i, i]", "has 2 indices"),
    ("v = m[..., ...]", "m[..., ...]", "only one `...`"),
    ("v = n[0]", "n[0]", "can't be indexed"),
    ("v = (1, 2)\nv[0] = 1", "v[0]", "can't be assigned"),
    ("v = (1, 2)[n:]", "(1, 2)[n:]", "compile time"),
    ("v = len(n)", "len(n)", "has no len()"),
    ("for v in n: pass", "n", "can't be iterated"),
    ("for v in range(2**63): pass", "range(2**63)", "can't reach"),
    ("v = zip(a, a)", "zip(a, a)", "in the `for` statement itself"),
    ("for v in reversed(zip(a, a)): pass", "reversed(zip(a, a))", "can't take an iterator"),
    ("v = Point()", "Point()", "Its fields are (x, y)"),
    ("v = Point(x)._replace(w=1)", "Point(x)._replace(w=1)", "no field `w`"),
    ("v = Vector(x) - Vector(x)", "Vector(x) - Vector(x)", "no `-` for a Vector and a Vector"),
    ("v = Box()", "Box()", "can't make a Box"),
    ("v = isinstance(x, 3)", "isinstance(x, 3)", "needs a type"),
    # Calls
    ("ping(n)", "ping(v)", "can't recurse"),
    ("helper()", "helper()", "needs a value for `p`"),
    ("helper(1, 2, 3)", "helper(1, 2, 3)", "takes 2 positional arguments, and is given 3"),
    ("helper(1, p=2)", "helper(1, p=2)", "`p` twice"),
    ("helper(1, r=2)", "helper(1, r=2)", "no keyword `r`"),
    ("helper(**n)", "helper(**n)", "can't spread"),
    ("passes_on(p=2)", "helper(p=1, **keywords)", "given twice"),
    ("math.sin(1, x)", "math.sin(1, x)", "can't be called this way"),
    ("n(1)", "n(1)", "an int can't be called"),
    ("open('f')", "open('f')", "before the launch"),
    ("counts()", "counts()", "generator"),
    ("other(a)", "other(a)", "can't launch a kernel"),
    ("random.random()", "random.random()", "random numbers"),
    ("np.random.rand()", "np.random.rand()", "random numbers"),
    ("mc.rand(1.5, i)", "mc.rand(1.5, i)", "seed needs an integer"),
    ("print(BOX)", "print(BOX)", "a Box can't be shown"),
    ("print(a)", "print(a)", "one by one"),
    ("print(f'{x:d}')", "f'{x:d}'", "doesn't suit a float"),
    ("print(f'{x:{n}}')", "f'{x:{n}}'", "a format must be known at compile time"),
    ("print(f'{x:{\"{\"}>4}')", "f'{x:{\"{\"}>4}'", "braces"),
    ("print(*(n,) * 61)", "print(*(n,) * 61)", "at most 60 numbers"),
    # Groups
    ("mc.global_id(3)", "mc.global_id(3)", "no axis 3"),
    ("mc.local(n, np.int32)", "mc.local(n, np.int32)", "compile time"),
    ("mc.local(-1, np.int32)", "mc.local(-1, np.int32)", "can't have the shape (-1,)"),
    ("mc.local(2**20, np.int32)", "mc.local(2**20, np.int32)", "at most 262,144"),
    ("mc.local(2**15, 'i8')\nmc.local(65, 'i1')", "mc.local(65, 'i1')", "262,209 bytes"),
    ("mc.shared(4, str)", "mc.shared(4, str)", "needs an element type"),
    ("mc.group_broadcast(x, (0, 0))", "mc.group_broadcast(x, (0, 0))", "2 indices"),
    ("mc.group_broadcast(x, i)", "mc.group_broadcast(x, i)", "the same index in every item"),
    ("mc.atomic_add(a[i], 0, 1)", "mc.atomic_add(a[i], 0, 1)", "needs an array first"),
    ("mc.atomic_add(u8, i, 1)", "mc.atomic_add(u8, i, 1)", "32- and 64-bit"),
    ("mc.atomic_or(a, i, 1)", "mc.atomic_or(a, i, 1)", "can't work on float32"),
    ("mc.atomic_add(u64, i, x)", "mc.atomic_add(u64, i, x)", "can't put a float"),
    ("mc.atomic_add(mc.local(1, int), 0, 1)", "mc.atomic_add(mc.local(1, int), 0, 1)", "global or shared"),
]


def underlined(message):
    *_, line, carets, _hint = message.splitlines()
    return "".join(char for char, mark in zip(line, carets, strict=False) if mark == "^")


@pytest.mark.parametrize(("body", "culprit", "words"), CASES, ids=[case[0] for case in CASES])
def test_refusals(tmp_path, body, culprit, words):
    module = load(tmp_path, AROUND + textwrap.indent(body, "    ") + "\n")
    with pytest.raises(mc.CompileError) as caught:
        translate(module.kernel, *ARGUMENTS, group=(4,))
    message = str(caught.value)
    assert words in message
    assert underlined(message) == culprit
    assert f'File "{module.__file__}", line' in message


def inner(a):
    return a[0.5]


def outer(a):
    return 1 + inner(a)


def chained(a):
    a[0] = outer(a)


def test_the_whole_message():
    with pytest.raises(mc.CompileError) as caught:
        translate(chained, np.zeros(1))
    line = inner.__code__.co_firstlineno + 1
    assert str(caught.value).splitlines() == [
        "an index needs an integer, not a float",
        "  in kernel chained",
        f'  File "{__file__}", line {line + 8}',
        "    a[0] = outer(a)",
        "           ^^^^^^^^",
        f'  File "{__file__}", line {line + 4}, in outer',
        "    return 1 + inner(a)",
        "               ^^^^^^^^",
        f'  File "{__file__}", line {line}, in inner',
        "    return a[0.5]",
        "           ^^^^^^",
        "  Convert it with int(...), or divide with //.",
    ]


def test_an_axis_that_the_grid_lacks():
    def kernel(a):
        a[mc.global_id(1)] = 1

    with pytest.raises(mc.LaunchError, match=r"mc.global_id\(1\), and the grid has only 1 axis"):
        translate(kernel, np.zeros(1))


def test_a_barrier_needs_a_group():
    def kernel():
        mc.barrier()

    with pytest.raises(mc.LaunchError, match="needs `group`"):
        translate(kernel)


def add_one(a):
    mc.atomic_add(a, 0, 1)


def test_atomics_need_alignment():
    with pytest.raises(mc.CompileError, match="aligned"):
        translate(add_one, np.zeros(9, np.uint8)[1:].view(np.int32))


def halve(a):
    a[0] = a[1] / 2


@pytest.mark.parametrize(
    ("kernel", "dtype", "missing", "words"),
    [
        (halve, np.float64, "float64", "computes in float64"),
        (halve, np.int32, "float64", "float32=True"),
        (halve, np.int64, "int64", "64-bit integers"),
        (halve, np.float16, "float16", "16-bit floats"),
        (add_one, np.int64, "atomics64", "atomics on 64-bit"),
    ],
)
def test_a_type_that_the_device_lacks(kernel, dtype, missing, words):
    features = {"float64", "int64", "float16", "atomics64"}
    translate(kernel, np.zeros(2, dtype), features=features)
    with pytest.raises(mc.CompileError, match=words) as caught:
        translate(kernel, np.zeros(2, dtype), features=features - {missing})
    assert f"line {kernel.__code__.co_firstlineno + 1}" in str(caught.value)


def test_kernel_names_outside_a_kernel():
    with pytest.raises(mc.Error, match="only inside a kernel"):
        mc.global_id(0)
