"""Random kernels against CPython, aimed at masks, range proofs and the splitting at barriers.

Set MANYCORE_RANDOM_KERNELS to a range of seeds, such as 1000:3000, for a longer run.
"""

import ast
import itertools
import os
import random
import runpy
import types

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.targets.llvm import planning

SEEDS = range(*map(int, os.environ.get("MANYCORE_RANDOM_KERNELS", "0:40").split(":")))
INTEGERS, FLOATS = ("p", "q", "r"), ("f", "g")


class Writer:
    """Each work-item writes only its own elements, and all values stay small, so CPython's result is the only one."""

    def __init__(self, seed, group):
        self.random, self.group = random.Random(seed), group
        self.counters, self.loops = [], 0
        self.pick = self.random.choice

    def constant(self):
        return str(self.pick([0, 1, 1, 2, 3, 5, 8, 32, 64, -1, -2, -7]))

    def integer(self, depth=2):
        if depth == 0:
            return self.pick(["i", "j", "j", "n", "w", self.constant(), *INTEGERS, *self.counters, *self.counters])
        a, b = self.integer(depth - 1), self.integer(self.random.randrange(depth))
        forms = [
            lambda: f"({a} {self.pick('++--&|^')} {b})",
            lambda: f"({a} + {self.constant()})",
            lambda: f"({a} * {self.constant()})",
            lambda: f"({a} {self.pick(['//', '%'])} {self.pick(['w', 'n', '3', '32', '40', '-5', f'(abs({b}) + 1)'])})",
            lambda: f"({a} >> {self.pick([1, 5])})",
            lambda: f"{self.pick(['min', 'max'])}({a}, {b})",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"int(ints[{self.index('h', 'i', depth)}, {self.index('w', 'j', depth)}])",
            lambda: f"int(np.{self.pick(['int32', 'int16', 'uint8'])}(np.int64({a})))",
            lambda: f"int(own[{a} % 4])",
            lambda: a,
        ]
        return self.pick(forms)()

    def index(self, length, position, depth):
        near = f"{position} + {self.pick([self.constant(), '1', '-1', *self.counters])}"
        return self.pick(
            [
                position,
                f"{position} - 1",
                f"{length} - 1 - {position}",
                f"({near}) % {length}",
                f"({near} + {length}) % {length}",
                f"min(max({near}, 0), {length} - 1)",
                f"{self.integer(depth - 1)} % {length}",
                f"({position} * 2) % {length}",
                f"{position} // 40",
                *[near] * (self.random.random() < 0.1),
            ]
        )

    def real(self, depth=2):
        if depth == 0:
            return self.pick([*FLOATS, "np.float32(0.5)", f"np.float32({self.integer(1)})"])
        a, b = self.real(depth - 1), self.real(depth - 1)
        forms = [
            lambda: f"({a} {self.pick('+-')} {b} * 0.25)",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"reals[{self.index('h', 'i', depth)}, {self.index('w', 'j', depth)}]",
        ]
        return self.pick(forms)()

    def condition(self, depth=1):
        compare = self.pick(["<", "<=", ">", ">=", "==", "!="])
        forms = [
            lambda: f"{self.integer(depth)} {compare} {self.integer(0)}",
            lambda: f"{self.pick(['0 < j < w - 1', 'j == 0', 'i < h - 1', 'j < n', 'j + 2 >= w', 'n > 20'])}",
            lambda: f"{self.integer(0)} % 3 == 0",
        ]
        if depth:
            forms.append(lambda: f"{self.real(1)} {compare} {self.real(0)}")
            forms.append(
                lambda: f"({self.condition(0)} {self.pick(['and', 'or', 'and not'])} {self.condition(depth - 1)})"
            )
        return self.pick(forms)()

    def block(self, depth, exits=(), together=False):
        """`together` says that the whole group is here, so that it may meet at a barrier."""
        count = self.random.randint(1, 3 + together)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, exits, together)]

    def statement(self, depth, exits, together):
        forms = [
            lambda: [f"{self.pick(INTEGERS)} = {self.integer()} % 1009"],
            lambda: [f"{self.pick(INTEGERS)} = {self.pick(['j', 'i', 'n', 'j + 1', 'w - j'])}"],
            lambda: [f"{self.pick(FLOATS)} = {self.real()}"],
            lambda: [f"out[{self.pick([0, 1])}, i, j] += {self.integer()}"],
            lambda: [f"own[{self.integer(1)} % 4] = {self.integer(1)}"],
            lambda: [f"own[1] += {self.integer(1)} % 7"],
            lambda: [
                f"if own[1] < {self.integer(0)}:",
                "    own[0], own[1] = own[1], own[0] + 1",
                "else:",
                "    own[1] = own[2]",
            ],
            lambda: ["if 0 <= j + p - 3 < w:", "    f += reals[i, j + p - 3]"],
        ]
        if exits and not together:
            forms += [lambda: [f"if {self.condition()}:", f"    {self.pick(exits)}"]] * 2
        if together:
            forms += [self.exchange, self.collective] * 2
            forms.append(lambda: [f"if {self.uniform_condition()} and {self.uniform_condition()}:", "    return"])
        if depth:
            forms += [lambda: self.branch(depth, exits, together), lambda: self.loop(depth, exits, together)] * 2
        return self.pick(forms)()

    def exchange(self):
        read = f"{self.pick(INTEGERS)} = int(board[({self.pick(['me + 1', self.integer(1)])}) % {np.prod(self.group)}])"
        return [f"board[me] = {self.integer(1)} % 1009", "mc.barrier()", read, "mc.barrier()"]

    def collective(self):
        name = self.pick(["sum", "min", "max", "scan"])
        return [f"{self.pick(INTEGERS)} = mc.group_{name}({self.integer(1)}) % 1009"]

    def uniform_condition(self):
        positions = [f"{name} % 2 == 1" for name, size in zip("ij", self.group, strict=True) if size == 1]
        return self.pick(["n > 20", "mc.group_id(1) % 2 == 0", f"mc.group_any({self.condition(0)})", *positions])

    def branch(self, depth, exits, together):
        stays = together and self.random.random() < 0.6
        exits = () if together else exits
        lines = [f"if {self.uniform_condition() if stays else self.condition()}:", *self.block(depth - 1, exits, stays)]
        return lines + (["else:", *self.block(depth - 1, exits, stays)] if self.random.random() < 0.5 else [])

    def loop(self, depth, exits, together):
        self.loops += 1
        k, stays = f"k{self.loops}", together and self.random.random() < 0.6
        ranges = ["3", "-1, 2", "n % 4", "4, 0, -2", "0, n, 16"]
        ranges += [] if stays else [f"{self.integer(1)} % 4", "j - 1, j + 2", "j, w, 50", "j % 3, 3"]
        lines = [f"for {k} in range({self.pick(ranges)}):"]
        if not stays and self.random.random() < 0.3:
            lines = [f"{k} = 0", f"while {k} < 4 and {self.condition()}:", f"    {k} += 1"]
        self.counters.append(k)
        returns = ["return"] if "return" in exits and not together else []
        lines += self.block(depth - 1, ("break", "continue", *returns), stays)
        if stays and self.random.random() < 0.5:
            lines += [f"    if mc.group_all({self.condition(0)}):", "        break"]
        if stays and self.random.random() < 0.5:
            skip = [f"    if {self.condition()}:", "        continue", *self.block(0)]
            nested = [f"    if {self.condition(0)}:", *(f"    {line}" for line in skip), *self.block(0)]
            lines += self.pick([skip, nested])
        self.counters.pop()
        return lines

    def source(self):
        lines = [
            "def kernel(n, ints, reals, out, sums):",
            "    i, j = mc.global_id(0), mc.global_id(1)",
            "    h, w = ints.shape",
            "    p, q, r, f, g = j, 1, i, np.float32(1), reals[i, j]",
            "    own = mc.local(4, np.int64)",
        ]
        if self.group:
            lines += [
                f"    me = mc.local_id(0) * {self.group[1]} + mc.local_id(1)",
                f"    board = mc.shared({np.prod(self.group)}, np.int32)",
                *self.block(2, (), together=True),
            ]
        lines += [*self.block(1 if self.group else 3, ("return",)), *self.block(1, ("return",))]
        lines += ["    out[2, i, j] = p + 3 * q + 7 * r + own[1]", "    sums[i, j] = f + g"]
        return "\n".join(["import numpy as np", "import manycore as mc", *lines, ""])


COLLECTIVES = {"sum": sum, "min": min, "max": max, "any": any, "all": all, "barrier": len}


class AsGenerator(ast.NodeTransformer):
    """Makes the kernel yield wherever its group meets, and take `mc` as its last argument."""

    def visit_Call(self, node):
        self.generic_visit(node)
        name = getattr(node.func, "attr", "").removeprefix("group_")
        if name not in (*COLLECTIVES, "scan"):
            return node
        return ast.Yield(ast.Tuple([ast.Constant(name), *(node.args or [ast.Constant(0)])], ast.Load()))

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.args.args.append(ast.arg("mc"))
        node.body.insert(0, ast.parse("yield 'barrier', 0").body[0])
        return node


def interpret(source, arguments, grid, group):
    names = {}
    exec(ast.unparse(ast.fix_missing_locations(AsGenerator().visit(ast.parse(source)))), names)
    for number in np.ndindex(grid[0] // group[0], grid[1] // group[1]):
        board = np.zeros(np.prod(group), np.int32)
        items = [names["kernel"](*arguments, position(number, place, group, board)) for place in np.ndindex(group)]
        answers = [None] * len(items)
        while offers := [offer for item, answer in zip(items, answers, strict=True) if (offer := resume(item, answer))]:
            name, values = offers[0][0], [value for _, value in offers]
            answers = list(itertools.accumulate(values)) if name == "scan" else [COLLECTIVES[name](values)] * len(items)


def position(number, place, group, board):
    return types.SimpleNamespace(
        global_id=lambda axis: number[axis] * group[axis] + place[axis],
        local_id=place.__getitem__,
        group_id=number.__getitem__,
        local=np.zeros,
        shared=lambda length, dtype: board,
    )


def resume(item, answer):
    try:
        return item.send(answer)
    except StopIteration:
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_agrees_with_cpython(seed, tmp_path, monkeypatch):
    if seed % 8 == 1:
        monkeypatch.setattr(planning, "is_large", lambda program: True)
    choose = np.random.default_rng(seed)
    group = [(1, 32), (2, 8), (4, 16), (3, 5), (2, 1), (1, 64)][seed // 4 % 6] if seed % 4 == 3 else None
    grid = (3 * group[0], 4 * group[1]) if group else (int(choose.integers(1, 8)), int(choose.integers(60, 150)))
    source = Writer(seed, group).source()
    (tmp_path / "generated.py").write_text(source)
    kernel = mc.kernel(runpy.run_path(str(tmp_path / "generated.py"))["kernel"])
    inputs = [int(choose.integers(1, 90)), choose.integers(-50, 50, grid, np.int32), choose.random(grid, np.float32)]
    expected, found = ([np.zeros((3, *grid), np.int64), np.zeros(grid, np.float32)] for _ in range(2))
    try:
        interpret(source, inputs + expected, grid, group or (1, 1))
    except IndexError:
        with pytest.raises(mc.KernelError, match="out of range"):
            kernel(*inputs, *found, grid=grid, group=group)
        return
    kernel(*inputs, *found, grid=grid, group=group)
    for result, right in zip(found, expected, strict=True):
        np.testing.assert_array_equal(result, right, err_msg=source)
