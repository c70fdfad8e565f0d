"""Writes random kernels in which barriers, uniform control flow and diverging control flow nest in each other."""

import random

GROUP = 8

_HEAD = f"""\
import numpy as np
import manycore as mc

def kernel(control, index, n, out):
    me = mc.local_id(0)
    tile = mc.shared({GROUP}, np.int64)
    x = np.int64(me + 1)
"""


def source(seed, checked):
    """With `checked`, items read through `index`, and so may fault."""
    writer = _Writer(random.Random(seed), checked)
    lines = [*writer.body(depth=0, in_loop=False), *writer.exchange(), "out[mc.global_id(0)] = x"]
    return _HEAD + "".join(f"    {line}\n" for line in lines)


class _Writer:
    def __init__(self, chance, checked):
        self.pick, self.chance = chance.choice, chance
        self.checked = checked
        self.loops = 0

    def uniform(self):
        return self.pick(["n > 1", "n == 7", "control[0] > 0", "control[1] > 0", "mc.group_id(0) == 1"])

    def varying(self):
        return self.pick(["me == 0", "me < 3", "x % 2 == 0", "x % 5 < 2"])

    def exchange(self):
        read = self.pick([f"x += tile[(me + 3) % {GROUP}]", "if me < 4: x += tile[me + 4]"])
        return ["tile[me] = x", "mc.barrier()", read, "mc.barrier()"]

    def own_work(self):
        choices = [
            [f"if {self.varying()}: x = x * 3 + 1"],
            [f"if {self.varying()}: out[mc.global_id(0)] += x"],
            ["for _ in range(me % 3): x = x * 5 + 2"],
            ["for _ in range(n): x = x * 7 + 1"],
        ]
        faulting = [
            ["x += control[index[me]]"],
            ["if index[me] > 5: raise ValueError('far')"],
            ["k = index[me]", "while control[k] != 2: k += 1", "x += k"],
        ]
        return self.pick(choices + faulting * self.checked)

    def body(self, depth, in_loop):
        return [line for _ in range(self.chance.randint(2, 3)) for line in self.statement(depth, in_loop)]

    def nested(self, depth, in_loop):
        return [f"    {line}" for line in self.body(depth + 1, in_loop)]

    def statement(self, depth, in_loop):
        kinds = ["own", "own", "exchange", "collective", "leave"] + ["if", "for", "while"] * (2 - depth)
        match self.pick(kinds):
            case "own":
                return self.own_work()
            case "exchange":
                return self.exchange()
            case "collective":
                return [f"x += mc.{self.pick(['group_sum(x)', 'group_scan(x)', 'group_broadcast(x, 2)'])}"]
            case "leave":
                ways = ["x += 1", "out[mc.global_id(0)] = x; return"] + ["break", "continue"] * 2 * in_loop
                return [f"if {self.uniform()}: {self.pick(ways)}"]
            case "if":
                return [f"if {self.uniform()}:", *self.nested(depth, in_loop), "else:", *self.nested(depth, in_loop)]
            case "for":
                return [f"for _ in range({self.pick(['n', '2', 'control[2]'])}):", *self.nested(depth, True)]
        self.loops += 1
        left = f"left{self.loops}"
        test = self.pick([f"{left} > 0", f"mc.group_any({left} > me)"])
        return [f"{left} = n", f"while {test}:", f"    {left} //= 2", *self.nested(depth, True)]
