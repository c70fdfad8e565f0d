"""Random kernels, against the oracle. MANYCORE_TEST_PROGRAMS=first:last tries other seeds."""

import os
import random
import runpy

import numpy as np
import pytest

import manycore as mc
from manycore.conformance import oracle, values
from manycore.conformance.trial import Launch, Trial

SEEDS = range(*map(int, os.environ.get("MANYCORE_TEST_PROGRAMS", "0:20").split(":")))
VARIABLES = "a", "b", "c", "d"
UNIFORM = "n", "m", "u.shape[0]", "u.shape[1]", "len(v)"


class Writer:
    """Writes a kernel without races. In a cooperative one, only code that every item reaches has barriers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.group = self.random.choice([(1, 20), (3, 7), (2, 70), (6, 4)]) if seed % 3 == 2 else None
        self.may_fault = seed % 6 == 1
        # A small kernel gets wider gangs, of several rows, so it needs a larger grid.
        self.is_small = seed % 5 != 0
        self.grid = (11, 139) if self.is_small and not self.group else (6, 140)
        self.has_local = self.random.random() < 0.3
        self.counters = []  # of the loops around this point, each with whether it is uniform
        self.names = 0

    def pick(self, *options):
        """Calls one of the options, so that the others draw no random numbers and don't recurse."""
        return self.random.choice(options)()

    def constant(self):
        return str(self.random.choice([0, 1, 1, 2, 3, 5, -1, -2, 7, 16, 64, 100, 139, -70, 2**31 - 9, 2**16]))

    def uniform(self):
        names = [*UNIFORM, *(name for name, is_uniform in self.counters if is_uniform)]
        return self.pick(self.constant, lambda: self.random.choice(names))

    def affine(self):
        base = self.random.choice(["i", "j", "j", "-j", "2 * j", "i + j", *(name for name, _ in self.counters)])
        return self.pick(
            lambda: f"({base})",
            lambda: f"({base} + {self.random.randint(-3, 3)})",
            lambda: f"({base} - {self.uniform()})",
        )

    def index(self, length, depth):
        inner = self.pick(self.affine, self.affine, lambda: self.number(depth - 1))
        if self.may_fault and self.random.random() < 0.25:
            return inner
        return self.random.choice([f"{inner} % {length}", f"min(max({inner}, 0), {length} - 1)"])

    def number(self, depth):
        if depth <= 0:
            return self.pick(self.affine, self.uniform, lambda: self.random.choice(VARIABLES))

        def part():
            return self.number(depth - self.random.randint(1, 2))

        return self.pick(
            lambda: f"({part()} {self.random.choice('++--*&|^')} {part()})",
            lambda: f"({part()} {self.random.choice('+-')} {part()})",
            lambda: f"({part()} {self.random.choice(['//', '%'])} {self.random.choice(['3', '8', '-4', 'm', '140'])})",
            lambda: f"({part()} {self.random.choice(['//', '%'])} ({part()} | 1))",
            lambda: f"({part()} {self.random.choice(['<<', '>>'])} {self.random.choice([1, 4, 27])})",
            lambda: f"{self.random.choice(['min', 'max'])}({part()}, {part()})",
            lambda: f"abs({part()})",
            lambda: f"int(np.{self.random.choice(['int8', 'uint8', 'int32', 'uint32'])}({part()} + j))",
            lambda: f"({part()} if {self.condition(depth - 1)} else {part()})",
            lambda: f"int(u[{self.index('u.shape[0]', depth)}, {self.index('u.shape[1]', depth)}])",
            lambda: f"int(v[{self.index('len(v)', depth)}])",
            lambda: f"(int(v[t]) if 0 <= (t := {self.affine()}) < len(v) else 9)",
            lambda: f"int(own[{self.index('4', depth)}])" if self.has_local else self.affine(),
            lambda: f"int(w[{self.index('w.shape[0]', depth)}, {self.index('w.shape[1]', depth)}])",
            lambda: self.random.choice(["int(w[j, i])", "int(u[i, j - 1])", "int(v[i])", "int(u[-i, -j])"]),
            lambda: f"int({self.typed()})",
            lambda: f"int(out[{self.random.randrange(4)}, i, j])",
        )

    def typed(self):
        """Arithmetic in one of NumPy's types, which wraps somewhere in the grid."""
        kind = self.random.choice(["np.int16", "np.int32", "np.uint32", "np.int64"])
        near = self.random.choice([-100, 2**15 - 70, 2**31 - 70, 0])
        value = f"({kind}({self.affine()}) {self.random.choice('+-')} {kind}(n + {near}))"
        step = self.random.choice(
            ["{} % 64", "{} // 64", "{} >> 6", "{} & 63", "{} * 2", "-{}", "min({}, 50)", "{} % m"]
        )
        return self.random.choice([value, step.format(value), f"max({value}, 9)"])

    def row_walk(self, name):
        count = self.random.choice(["w.shape[1]", "n + 6", "5"])
        steps = [f"{name} = {name} * 3 + int(w[j, k])", f"rows[i, j, k] = {name} + k", "rows[i, j, k] += w[j, -1 - k]"]
        steps += [f"{name} ^= int(rows[i, j, k])", f"{name} += int(v[k])"]
        return [f"for k in range({count}):", *("    " + step for step in self.random.sample(steps, 2))]

    def condition(self, depth):
        comparison = self.random.choice(["<", "<=", ">", ">=", "==", "!="])
        return self.pick(
            lambda: f"{self.affine()} {comparison} {self.uniform()}",
            lambda: f"{self.number(depth)} {comparison} {self.number(depth - 1)}",
            lambda: f"{self.number(depth)} % 3 == 0",
            lambda: f"0 < {self.affine()} < {self.uniform()} - 1",
            lambda: f"({self.condition(depth - 1)} {self.random.choice(['and', 'or'])} not {self.condition(0)})",
        )

    def block(self, depth, together):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, together)
        return ["    " + line for line in lines]

    def statement(self, depth, together):
        name = self.random.choice(VARIABLES)
        simple = [
            lambda: [f"{name} {self.random.choice(['=', '+=', '^='])} {self.number(2)}"],
            lambda: [f"out[{self.random.randrange(4)}, i, j] = {self.number(2)}"],
            lambda: [f"flipped[j, i] = {self.number(1)}"],
        ]
        if len(self.counters) < 2:
            simple.append(lambda: self.row_walk(name))
        if self.has_local:
            simple.append(lambda: [f"own[{self.index('4', 1)}] = {self.number(1)} + j"])
        if self.counters and not self.counters[-1][1]:
            simple.append(lambda: [f"if {self.condition(1)}:", "    " + self.random.choice(["break", "continue"])])
        if not self.group and self.random.random() < 0.3:
            simple.append(lambda: [f"if {self.condition(1)}:", f"    out[3, i, j] = {name}", "    return"])
        if together:
            read = f"{name} = int(slots[{self.index('len(slots)', 1)}])"
            collective = self.random.choice(["sum", "min", "max", "scan"])
            simple.append(lambda: [f"slots[me] = {self.number(1)} + j", "mc.barrier()", read, "mc.barrier()"])
            simple.append(lambda: [f"{name} = mc.group_{collective}({self.number(1)} + j)"])
        if depth == 0 or self.random.random() < 0.4:
            return self.pick(*simple)
        return self.pick(lambda: self.branch(depth, together), lambda: self.loop(depth, together))

    def branch(self, depth, together):
        is_uniform = self.random.random() < 0.3
        condition = f"{self.uniform()} < {self.random.choice(UNIFORM)}" if is_uniform else self.condition(1)
        lines = [f"if {condition}:", *self.block(depth - 1, together and is_uniform)]
        return lines + self.pick(list, lambda: ["else:", *self.block(depth - 1, together and is_uniform)])

    def loop(self, depth, together):
        self.names += 1
        k = f"k{self.names}"
        is_uniform = self.random.random() < 0.5
        if is_uniform:
            header = [f"for {k} in range({self.random.choice(['3', 'n', '-1, 2', 'n, 0, -2'])}):"]
        else:
            header = self.pick(
                lambda: [f"for {k} in range({self.number(1)} % 4):"],
                lambda: [f"for {k} in range(max(j - 1, 0), min(j + 2, len(v))):"],
                lambda: [f"{k} = 0", f"while {k} < 3 and {self.condition(1)}:", f"    {k} += 1"],
            )
        # Items may leave a uniform loop one by one, if it has no barrier.
        keeps_together = is_uniform and together and self.random.random() < 0.7
        self.counters.append((k, keeps_together))
        body = self.block(depth - 1, keeps_together)
        self.counters.pop()
        return header + body + self.pick(list, list, lambda: ["else:", *self.block(0, False)])

    def kernel(self):
        start = ["i, j = mc.global_id(0), mc.global_id(1)", "a, b, c, d = j, int(u[i, j]), n, 0"]
        start.append("own = mc.local(4, np.int64)")
        if self.group:
            start.append("me = mc.local_id(0) * mc.group_size(1) + mc.local_id(1)")
            start.append("slots = mc.shared(mc.group_size(0) * mc.group_size(1), np.int64)")
        lines = ["import numpy as np", "import manycore as mc", "def kernel(u, v, w, n, m, flipped, rows, out):"]
        lines += ["    " + line for line in [*start, "out[0, i, j] = j"]]
        for _ in range(1 if self.is_small else 2):
            lines += self.block(self.random.randint(0, 2) if self.is_small else 3, together=bool(self.group))
        lines += [f"    out[{4 + row}, i, j] = {name}" for row, name in enumerate(VARIABLES)]
        return "\n".join(lines) + "\n"

    def arguments(self):
        height, width = self.grid
        inputs = values.between(-99, 99, self.grid), values.noise(np.int32, 137), values.between(0, 99, (width, 13))
        outputs = values.blank((width, height)), values.blank((height, width, 13))
        return *inputs, 3, 71, *outputs, values.table(self.grid, self.random.choice([np.int32, np.int64]), 8)


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_the_oracle(device, seed, tmp_path):
    if not device.has("int64"):
        pytest.skip("needs int64")
    writer = Writer(seed)
    path = tmp_path / f"program_{seed}.py"
    path.write_text(writer.kernel())
    kernel = runpy.run_path(str(path))["kernel"]
    arguments = writer.arguments()
    how = {"grid": writer.grid, "group": writer.group}
    if writer.may_fault and faults(Launch.of(kernel, arguments, **how)):
        Trial(device).faults(kernel, *arguments, says=["out of range"], **how)
    else:
        Trial(device).agrees(kernel, *arguments, **how)


def faults(launch):
    with oracle.undone(list(launch.arrays.values())):
        try:
            oracle.run(launch)
        except mc.KernelError:
            return True
    return False
