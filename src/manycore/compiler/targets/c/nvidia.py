"""Steers round the miscompilations of NVIDIA's compilers, which CUDA and NVIDIA's OpenCL driver share.

- Before CUDA 13.5, ptxas doesn't wrap the result of `neg.s16` or `abs.s16`. So arithmetic stays in 32-bit registers.
- It also drops a negation when it fuses two minima or maxima into one instruction. So a negation is `~x + 1`.
- NVVM may merge a load from a read-only `restrict` array with one from a written array, and read both through the
  cache that doesn't see stores. So where a kernel has both kinds of load, only written arrays are `restrict`.
"""

from __future__ import annotations

import re
from dataclasses import replace

from manycore.compiler.ir import I16, I32, U16, U32
from manycore.compiler.targets.c.dialect import Dialect

_HELPERS = {
    "mc_low_half": """\
{inline} u32 mc_low_half(u32 value) {{
    asm("" : "+r"(value));
    return value & 0xffff;
}}""",
    "mc_chosen": """\
{inline} i32 mc_chosen(i32 offset) {{
    asm("" : "+r"(offset));
    return offset;
}}""",
    "mc_negate": """\
{inline} u32 mc_negate(u32 value) {{
#if defined(__CUDA_ARCH__) || defined(__OPENCL_VERSION__)
    asm("not.b32 %0, %0; add.s32 %0, %0, 1;" : "+r"(value));
    return value;
#else
    return -value;
#endif
}}""",
}
_OPERATIONS = {
    ("wrap", I16): "(i16)mc_low_half({0})",
    ("wrap", U16): "(u16)mc_low_half({0})",
    ("neg", U32): "mc_negate({0})",
    ("chosen_offset", I32): "mc_chosen({0})",  # or NVVM widens both sides of the `select`, at three instructions more
}


def for_nvidia(dialect: Dialect, read_only_load: str) -> Dialect:
    helpers = {name: text.format(inline=dialect.inline) for name, text in _HELPERS.items()}
    return replace(
        dialect,
        helpers={**dialect.helpers, **helpers},
        operations={**dialect.operations, **_OPERATIONS},
        read_only_load=read_only_load,
    )


def may_lose_a_negation(ptx: str) -> bool:
    """Whether NVVM has made a negation of its own, as of `0 - x`, that meets two minima or maxima in a row."""
    for function in re.split(r"\.(?:entry|func)\b", ptx):
        negated = set(re.findall(r"neg\.s32\s+(%\w+)", function))
        for kind in ("min", "max") if negated else ():
            steps = re.findall(rf"{kind}\.[su]32\s+(%\w+), (\S+), (\S+);", function)
            results, operands = {step[0] for step in steps}, {operand for step in steps for operand in step[1:]}
            if any(negated & {a, b} and (result in operands or results & {a, b}) for result, a, b in steps):
                return True
    return False
