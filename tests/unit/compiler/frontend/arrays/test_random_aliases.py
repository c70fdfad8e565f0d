"""Random programs that rebind, share and change arrays, against plain Python."""

import random

import numpy as np
import pytest

import manycore as mc
from tests.unit.compiler.support import agrees, load

NAMES = "abc"
ANNOTATION = ": mc.Array[np.int32, (None, 2, 2)]"
HEAD = """
def pick(p, q, t):
    if t:
        return p
    return q

def bump(p):
    p += 1
    return p

def kernel(x: mc.Array[np.int32, (None, 2, 2)], out):
    i = mc.global_id(0)
    a, b, c, m = x[i, 0] + 1, x[i, 1], np.ones(2, np.int32), x[i] * 2
"""


def program(seed):
    draw = random.Random(seed)

    def test():
        return draw.choice([f"i & {1 << draw.randrange(5)}", f"{draw.choice(NAMES)}[0] & 1"])

    def array():
        p, q = draw.choices(NAMES, k=2)
        fresh = [f"{p} + {q}", f"{p} * 3", f"{p}.copy()", f"m @ {p}"]
        shared = [p, f"{p}[::-1]", "x[i, 0]", "m[i & 1]", "m[:, 1]", f"bump({p})", f"pick({p}, {q}, {test()})"]
        return draw.choice(fresh if draw.random() < 0.55 else [*shared, f"({p} if {test()} else {q} + 1)"])

    def block(depth, in_loop):
        lines = []
        for _ in range(draw.randint(1, 3) if depth else 5):
            p, q = draw.sample(NAMES, 2)
            kind = draw.randrange(10 if depth < 3 else 6)
            if kind < 3:
                lines.append(draw.choice([f"{p} = {array()}"] * 4 + [f"{p}, {q} = {q}, {array()}", "m = m.T + 1"]))
            elif kind < 5:
                lines.append(draw.choice([f"{p} += {array()}", f"{p}[i & 1] = {q}[1] + 5", f"x[i, 0] = {array()}"]))
            elif kind == 5:
                lines.append(f"if {test()}: {draw.choice(['break', 'continue'])}" if in_loop else f"out[i, 5] += {p}")
            else:
                head = f"if {test()}:" if kind < 8 else f"for _ in range({draw.choice(['2', 'i % 3', 'i % 4'])}):"
                lines += [head, *(f"    {line}" for line in block(depth + 1, in_loop or kind >= 8))]
                if draw.random() < 0.3:
                    lines += ["else:", *(f"    {line}" for line in block(depth + 1, in_loop))]
        return lines

    ending = [f"out[i, {number}] = {name}" for number, name in enumerate(NAMES) if draw.random() < 0.8]
    return HEAD + "".join(f"    {line}\n" for line in [*block(0, False), *ending, "out[i, 3:5] = m"])


def compiles_right(folder, seed, is_small):
    """False if the program is refused, which it may be only for sharing an array that a loop carries."""
    x = np.random.default_rng(seed).integers(-9, 9, (32, 2, 2), np.int32)
    text = program(seed) if is_small else program(seed).replace(ANNOTATION, "").replace("ones(2", "ones(x.shape[1]")
    try:
        agrees(load(folder, text).kernel, x, np.zeros((32, 6, 2), np.int32), grid=32)
    except mc.CompileError as error:
        assert "also known by another name" in str(error)
        return False
    return True


@pytest.mark.extended
@pytest.mark.parametrize(("is_small", "count"), [(True, 20), (False, 8)])
def test_random_programs_share_arrays_as_numpy_does(tmp_path, is_small, count):
    assert sum(compiles_right(tmp_path, seed, is_small) for seed in range(count)) >= count * 3 // 4
