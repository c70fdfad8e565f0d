"""Random nests of branches, loops, exits and helpers, against plain CPython."""

import os
import random
from types import SimpleNamespace

import numpy as np
import pytest

import manycore as mc
from manycore import lang

from .support import agrees, load, translate

ROUNDS = int(os.environ.get("MANYCORE_RANDOM_ROUNDS", "25"))
NAMES = ("u", "v", "w")


class Writer:
    """`marker` is a statement to scatter about, and `position` how often an operand is the work-item's."""

    def __init__(self, seed, marker, position):
        self.random = random.Random(seed)
        self.marker = marker
        self.position = position
        self.loops = 0

    def operand(self):
        if self.random.random() < self.position:
            return "i"
        return self.random.choice([*NAMES, "n", "2", "pair[0]", "pair[1]"])

    def number(self):
        a, b = self.operand(), self.operand()
        return self.random.choice([a, f"({a} + {b} * 3) % 11", f"({a} or {b})", f"({a} if {self.test()} else {b})"])

    def test(self):
        a, b, c = (self.operand() for _ in range(3))
        forms = [f"{a} < {b}", f"{a} % 2", f"{a} < {b} <= {c}", f"{a} and not {b} % 3", f"{a} > 4 or (w := {b}) > 2"]
        return self.random.choice([*forms, "True", "False"])

    def block(self, depth, in_loop, helper):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop, helper)]
        if self.random.random() < 0.3:
            lines.append(self.random.choice(["return u" if helper else "return", *["break", "continue"] * 2 * in_loop]))
        return [" " + line for line in lines]

    def statement(self, depth, in_loop, helper):
        choose, name = self.random.choice, self.random.choice(NAMES)
        if depth == 0 or self.random.random() < 0.4:
            simple = [f"{name} = {self.number()}", f"u, pair = pair[1], ({self.number()}, u)", "v, w = w, v"]
            simple += [self.marker.format(self.operand())] * 2
            return [choose(simple if helper else [*simple, f"{name} = helper(i, n, out, {self.number()}, v, w)"])]
        self.loops += 1
        count = f"{self.operand()} % 4"
        head = choose(
            [
                [f"if {self.test()}:"],
                [f"if {self.test()}:"],
                [f"for {name} in {choose([f'range({count})', 'range(2)', 'pair', f'reversed(range(1, {count}))'])}:"],
                [f"k{self.loops} = {count}", f"while k{self.loops} > 0:", f" k{self.loops} -= 1"],
            ]
        )
        lines = head + self.block(depth - 1, in_loop or not head[0].startswith("if"), helper)
        return [*lines, "else:", *self.block(depth - 1, in_loop, helper)] if self.random.random() < 0.4 else lines

    def module(self):
        helper = ["def helper(i, n, out, u, v, w):", " pair = (w, 5)", *self.block(2, False, True), " return v"]
        start = ["def kernel(n, out):", " i = mc.global_id(0)", " u, v, w, pair = n, 1, 0, (3, n)"]
        body = [" " + line for _ in range(2) for line in self.statement(3, False, False)]
        return "\n".join([*helper, *start, *body, " " + self.marker.format("u + 2 * v + 3 * w + pair[0]")])


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_results(tmp_path, seed):
    text = Writer(seed, "out[i] = (out[i] * 7 + {}) % 1000003", 0.3).module()
    agrees(load(tmp_path, text).kernel, 3, np.zeros(13, int), grid=13)


def barriers_reached(kernel, n, item):
    reached = []
    token = lang.work_item.set(SimpleNamespace(global_id=lambda axis: item, group_any=reached.append))
    try:
        kernel(n, None)
    finally:
        lang.work_item.reset(token)
    return reached


def test_accepted_barriers_are_reached_by_all(tmp_path):
    accepted = 0
    for seed in range(8 * ROUNDS):
        lines = Writer(seed, "mc.group_any(LINE)", 0.1).module().splitlines()
        kernel = load(tmp_path, "\n".join(line.replace("LINE", str(n)) for n, line in enumerate(lines))).kernel
        try:
            translate(kernel, 3, np.zeros(1), group=(12,))
        except mc.CompileError as error:
            assert "guard the access" in str(error)
            continue
        accepted += 1
        for n in range(5):
            assert len({tuple(barriers_reached(kernel, n, item)) for item in range(12)}) == 1, seed
    assert ROUNDS < accepted < 7 * ROUNDS
