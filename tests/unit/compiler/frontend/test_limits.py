"""Past a limit a kernel is refused; below it, the work grows with the kernel."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import ir
from manycore.compiler.frontend import limits
from tests.unit.compiler.support import agrees, load, translate


def depth(node):
    inner = [child for region in getattr(node, "regions", ()) for child in region.nodes]
    return 0 if isinstance(node, ir.Op) else 1 + max(map(depth, inner), default=0)


def nested(headers, innermost):
    lines = [" " * (level + 1) + header for level, header in enumerate([*headers, innermost])]
    return "def kernel(a, n):\n" + "\n".join(lines) + "\n"


def test_doubling_helpers_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 5000)
    helpers = "".join(f"def f{n}(x): return f{n - 1}(x) + f{n - 1}(x)\n" for n in range(1, 30))
    module = load(tmp_path, f"def f0(x): return x\n{helpers}def kernel(a): a[0] = f29(a[0])")
    with pytest.raises(mc.CompileError, match="too large"):
        translate(module.kernel, np.zeros(1))


@pytest.mark.parametrize(
    "body",
    [
        "t = (n,) * 10**12",
        "t = tuple(range(10**12))",
        "t = (n,)\n for _ in (0,) * 60: t += t",
        "t = 'ab'\n for _ in (0,) * 60: t += t",
        "t = n\n for _ in (0,) * 60: t = (t, t)\n for _ in range(n): t = t",
        "t = n\n for _ in (0,) * 60: t = (t, t)\n for _ in range(n): a[0] = len(t)\n print(t)",
        "t = 1\n for _ in (0,) * 60: t = (t, t)\n a[0] = t == t",
        "t = 1\n for _ in (0,) * 60: t = (t, t)\n mc.local(1, t)",
        "print(f'{1:99999999999}')",
    ],
)
def test_huge_values_are_refused(tmp_path, monkeypatch, body):
    monkeypatch.setattr(limits, "MAX_STEPS", 5000)
    with pytest.raises(mc.CompileError, match="too large"):
        translate(load(tmp_path, f"def kernel(a, n):\n {body}").kernel, np.zeros(1), 1)


def test_deep_calls_are_refused(tmp_path):
    helpers = "".join(f"def f{n}(x): return 1 + f{n - 1}(x)\n" for n in range(1, 40))
    module = load(tmp_path, f"def f0(x): return x\n{helpers}def deep(a): f32(a[0])\ndef fine(a): f31(a[0])")
    translate(module.fine, np.zeros(1))
    with pytest.raises(mc.CompileError, match="nested over 32 deep"):
        translate(module.deep, np.zeros(1))


def test_deep_branches_are_refused(tmp_path):
    def branches(count):
        return load(tmp_path, nested([f"if n > {level}:" for level in range(count)], "a[0] = 1")).kernel

    assert depth(translate(branches(limits.MAX_NESTING), np.zeros(1), 1).program.body) < 100
    with pytest.raises(mc.CompileError, match="nested over"):
        translate(branches(limits.MAX_NESTING + 1), np.zeros(1), 1)


@pytest.mark.parametrize("header", ["while a[0] < 1:", "for _ in range(n):"])
def test_a_loop_is_one_level_and_an_operator_none(tmp_path, monkeypatch, header):
    monkeypatch.setattr(limits, "MAX_NESTING", 5)
    translate(load(tmp_path, nested([header] * 5, "a[0] = a[0] // 0.3")).kernel, np.zeros(1), 1)
    with pytest.raises(mc.CompileError, match="nested over"):
        translate(load(tmp_path, nested([header] * 6, "a[0] = 1")).kernel, np.zeros(1), 1)


@pytest.mark.parametrize("power", ["1 << ({} - 1)", "2 ** ({} - 1)", "2**2000 * 2 ** ({} - 2001)"])
def test_the_bits_of_a_constant(tmp_path, power):
    def kernel(bits):
        return load(tmp_path, f"def kernel(a): a[0] = ({power.format(bits)}).bit_length()").kernel

    agrees(kernel(4096), np.zeros(1), grid=1)
    with pytest.raises(mc.CompileError, match="over 4096 bits"):
        translate(kernel(4097), np.zeros(1))


def test_the_values_of_a_const():
    @mc.kernel
    def kernel(a, table: mc.Const):
        a[0] = len(table)

    kernel(a := np.zeros(1), (1,) * 65_536, grid=1)
    assert a[0] == 65_536
    with pytest.raises(mc.LaunchError, match="at most 65536"):
        kernel(a, (1,) * 65_537, grid=1)


def test_a_long_chain_of_comparisons(tmp_path):
    chain = " <= ".join(f"a[i, {n}]" for n in range(100))
    rows = np.tile(np.arange(100.0), (3, 1))
    rows[1, 50] = rows[2, 99] = -1
    agrees(load(tmp_path, f"def kernel(a):\n i = mc.global_id(0)\n a[i, 0] = {chain}").kernel, rows, grid=3)


def test_a_while_loop_takes_two_levels(tmp_path):
    def loops(count):
        helpers = "".join(f"def f{n + 1}(a):\n while a[0] < 1:\n  while a[0] < 1: f{n}(a)\n" for n in range(1, 25))
        inner = nested(["while a[0] < 1:"] * 13, "a[0] = 1").replace("kernel(a, n)", "f1(a)")
        return load(tmp_path, f"{inner}{helpers}def kernel(a): f{1 + (count - 13) // 2}(a)").kernel

    translate(loops(47), np.zeros(1))
    with pytest.raises(mc.CompileError, match="over 99 levels"):
        translate(loops(51), np.zeros(1))


def test_deep_expressions_are_refused(tmp_path):
    def negations(count):
        return load(tmp_path, f"def kernel(a): a[0] = {'-' * count}a[0]").kernel

    translate(negations(98), np.zeros(1))
    with pytest.raises(mc.CompileError, match="nested over 100 deep"):
        translate(negations(99), np.zeros(1))


def test_the_limits_hold_together(tmp_path):
    helpers = "".join(
        f"def f{n}(x):\n if x > 0:\n  if x < 9: x = {'-' * 98}f{n - 1}(x)\n return x\n" for n in range(1, 32)
    )
    module = load(tmp_path, f"def f0(x): return x + 1\n{helpers}def kernel(a): a[0] = f31(a[0])")
    limit = sys.getrecursionlimit()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(agrees, module.kernel, np.ones(1), grid=1).result()
    assert sys.getrecursionlimit() == limit


@pytest.mark.extended
@pytest.mark.parametrize("device", ["cpu", "debug"])
@pytest.mark.parametrize("term", ["a[0]", "i", "np.int8(1) * i"])
def test_a_sum_may_be_as_long_as_python_allows(tmp_path, device, term):
    kernel = load(tmp_path, f"def kernel(a, i): a[0] = 0.0 * i + {' + '.join([term] * 2000)}").kernel
    a = np.ones(1)
    pickle.loads(pickle.dumps(mc.kernel(kernel)))(a, 1, grid=1, device=device)
    assert a[0] == 2000


@pytest.mark.parametrize("length", [1, 2, 5, 16, 77])
def test_a_tuple_as_a_table(length):
    table = tuple(k * 1.5 for k in range(length))

    def kernel(out):
        i = mc.global_id(0)
        out[i] = table[i - length]

    agrees(kernel, np.zeros(2 * length), grid=2 * length)


def test_long_flat_code_is_fine(tmp_path):
    cases = "".join(f" elif i == {n}: v = {n}.5\n" for n in range(1, 120))
    total, every = " + ".join(["i"] * 400), " and ".join(f"i != {n}" for n in range(3, 120))
    text = f"def kernel(a):\n i = mc.global_id(0)\n if i == 0: v = 7\n{cases} else: v = -1\n"
    text += f" a[i] = v + {total} + ({every})"
    kernel = load(tmp_path, text).kernel
    assert depth(translate(kernel, np.zeros(1)).program.body) < 5
    agrees(kernel, np.zeros(130), grid=130)


@pytest.mark.parametrize("shape", ["one total", "a total for each level"])
def test_retyping_nested_loops_is_not_exponential(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(limits, "MAX_RETRACED_STEPS", 150_000)  # 2**18 passes would take millions
    lines = ["def kernel(a, n):"]
    names = ["t" if shape == "one total" else f"t{level}" for level in range(18)]
    for level, name in enumerate(names):
        lines += [f"{' ' * (level + 1)}{name} = 0.0"] * (level == 0 or name != "t")
        lines += [f"{' ' * (level + 1)}for k{level} in range(n):"]
    lines += [" " * 19 + f"a[1] = {' + '.join(names)}"]
    lines += [f"{' ' * (level + 2)}{name} += a[0]" for level, name in reversed(list(enumerate(names)))]
    program = translate(load(tmp_path, "\n".join(lines)).kernel, np.zeros(2, np.float32), 1).program
    loops = [node for node in ir.walk(program.body) if isinstance(node, ir.Loop)]
    assert [[value.type for value in loop.parameters] for loop in loops] == [[ir.F32]] * 18


@pytest.mark.parametrize("levels", [10, pytest.param(3, marks=pytest.mark.extended)])
@pytest.mark.parametrize(
    ("start", "step", "read"),
    [
        ("u = a[0].copy()", "u = np.concatenate((a[1, 1:], u[:1]))", "u"),
        ("u = a[0].copy()", "u = np.concatenate((u[1:], u[:1]))", "u"),
        ("u = a[0].copy()", "u = np.concatenate((u[-2:], u[:-2]))", "u"),
        ("u = a[0]", "u = u[::-1]", "u"),
        ("u, v = a[0], b[0]", "u, v = v, u", "u"),
        ("u, v = a[0] + 1, a[0] + 2", "u, v = v, u; v[0] += 1", "u"),
        ("u = v = a[0] + 1", "u[0] += 1; u = u * 2", "u + v"),
        ("u = a[0].astype(np.int8), 0, None", "u = u[0] * 1.5, u[1] + a[0, 0], None", "u[0]"),
        ("u = [a[0] + 1]", "u[0] = u[0] * 2", "u[0]"),
    ],
)
def test_an_array_that_nested_loops_carry_costs_each_one_more_pass(tmp_path, monkeypatch, start, step, read, levels):
    monkeypatch.setattr(limits, "MAX_RETRACED_STEPS", 30_000)
    loops = [f"for k{level} in range(n):" for level in range(levels)]
    lines = [" " * (level + 1) + line for level, line in enumerate([*loops, step])]
    kernel = load(tmp_path, "\n".join(["def kernel(a, b, n, out):", f" {start}", *lines, f" out[:] = {read}"])).kernel
    a = np.arange(10.0).reshape(2, 5)
    if levels == 3:
        agrees(kernel, a, -a, 3, np.zeros(5), grid=1)
    else:
        translate(kernel, a, -a, 3, np.zeros(5))


def test_only_the_last_pass_over_a_loop_counts_towards_the_size(tmp_path, monkeypatch):
    text = "def kernel(a, n):\n x = y = z = 0\n for k in range(n):\n  x, y, z = y, z, a[k]\n" + "  a[0] += x\n" * 80
    kernel = load(tmp_path, text).kernel
    monkeypatch.setattr(limits, "MAX_STEPS", 1000)
    translate(kernel, np.zeros(2), 1)
    monkeypatch.setattr(limits, "MAX_RETRACED_STEPS", 1000)
    with pytest.raises(mc.CompileError, match="types in these loops take over 1,000 steps"):
        translate(kernel, np.zeros(2), 1)
