"""Long runs of checks and exits, and the deepest nesting allowed. A driver may nest the one, and ignore the other."""

from textwrap import indent

import numpy as np
import pytest

import manycore as mc
from manycore.compiler.frontend.limits import MAX_NESTING
from tests.unit.compiler.support import load

RUN = 100  # lavapipe ignores branches that lie over 80 deep
ITEMS = RUN + 20
LOOP = "for k in range(x[0] + 2):\n"


def run_of(step, count=RUN):
    return "".join(step.format(n=n) + "\n" for n in range(count))


def exits(exit, who="x[i]"):
    return run_of(f"if {who} == {{n}}:\n {exit}\nout[i] += {{n}}")


def nest(*headers, levels=MAX_NESTING, after="out[i] += {n}"):
    """Python allows a function only 20 loops, so each helper holds 8 levels."""
    helpers, body = "", "out[i] += 1000\n"
    for n in reversed(range(levels)):
        body = f"{headers[n % len(headers)]}\n".format(n=n) + indent(body + after.format(n=n) + "\n", " ")
        if n % 8 == 0:
            helpers += f"def level{n}(x, out, i):\n{indent(body, ' ')}"
            body = f"level{n}(x, out, i)\n"
    return helpers, body


SHAPES = {
    "indices": ("", run_of("out[x[i]] += {n}")),
    "asserts": ("", run_of("assert x[i] != -{n} - 1\nout[i] += {n}")),
    "indices in a loop": ("", LOOP + indent(run_of("out[x[i]] += {n}"), " ")),
    "returns": ("", exits("return")),
    "returns in a loop": ("", LOOP + indent(exits("return"), " ") + "out[i] += 1"),
    "breaks": ("", LOOP + indent(exits("break"), " ") + "out[i] += 1"),
    "continues": ("", LOOP + indent(exits("continue"), " ") + "out[i] += 1"),
    "breaks in a single round": ("", "while True:\n" + indent(exits("break") + "break\n", " ") + "out[i] += 1"),
    "returns of a helper": (
        f"def f(x, out, i):\n{indent(exits('return {n}'), ' ')} return -1\n",
        "v = f(x, out, i)\nout[i] += v",
    ),
    "elif": ("", "if x[i] < 0:\n pass\n" + run_of("elif x[i] == {n}:\n out[i] += {n}") + "else:\n out[i] = -1"),
    "and": ("", "if " + " and ".join(f"x[x[i]] != {n}" for n in range(RUN)) + ":\n out[i] = 1"),
    "or": ("", "out[i] = " + " or ".join(f"mc.atomic_add(out, i, 1) == x[i] + {n // 90}" for n in range(RUN))),
    "indices between barriers": ("", run_of("out[x[i]] += {n}\nmc.barrier()")),
    "returns between barriers": (
        "",
        exits("return", "mc.group_id(0) * 22").replace("out[i]", "mc.barrier()\nout[x[i]]"),
    ),
    "returns after a barrier": ("", "mc.barrier()\n" + exits("return")),
    "nested branches": nest("if x[i] > {n}:"),
    "nested else": nest("if x[i] == {n}:\n out[i] -= 7\nelse:", levels=MAX_NESTING - 1),
    "nested loops": nest("for _ in range(min(1, x[i] - {n})):"),
    "nested loops with exits": nest(
        "while x[i] > {n}:", "if x[i] != 70 + {n}:", levels=MAX_NESTING - 8, after="out[i] += 1\nif x[i] > 0: return"
    ),
    "nested barriers": nest("if mc.group_id(0) * 16 > {n}:", after="mc.barrier()\nout[x[i]] += 1"),
}
helpers, body = nest("if x[i] > {n}:", levels=MAX_NESTING - 2)
SHAPES["a loop that drivers unroll, deep down"] = (
    helpers.replace("out[i] += 1000", "for k in range(32): out[i] += 1; assert k != x[i] + 40"),
    body,
)


def kernel_of(folder, helpers, body):
    return mc.kernel(load(folder, f"{helpers}def kernel(x, out):\n i = mc.global_id(0)\n{indent(body, ' ')}").kernel)


@pytest.mark.parametrize("shape", SHAPES)
def test_it_does_what_python_does(device, shape, tmp_path, require_backend):
    if device.backend == "debug":
        pytest.skip("it is the oracle")
    (oracle,) = require_backend("debug")
    kernel, x = kernel_of(tmp_path, *SHAPES[shape]), np.arange(ITEMS, dtype=np.int32)
    expected, out = np.zeros((2, ITEMS), np.int32)
    kernel(x, expected, grid=ITEMS, group=20, device=oracle)
    kernel(x, out, grid=ITEMS, group=20, device=device)
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("start", ["", "mc.barrier()\n"], ids=["alone", "in a group"])
def test_a_late_check_stops_its_item_there(device, start, tmp_path):
    kernel = kernel_of(tmp_path, "", start + run_of("out[x[{n}]] += 1"))
    x, out = np.arange(RUN), np.zeros(RUN, np.int32)
    x[95] = 777
    with pytest.raises(mc.KernelError, match="index 777"):
        kernel(x, out, grid=1, group=1, device=device)
    assert out.tolist() == [1] * 95 + [0] * 5
