"""What a back end must know to launch an emitted kernel, and the last step from there to a shader."""

from __future__ import annotations

import re
import string
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from manycore.compiler.targets.gpu.plan import EntryPoint, GpuPlan

FIRST_SLOT = 3  # after the bindings of the argument block, the reports and the scratch buffer
# A piece's first position and its number of items, on axes 0 to 2; a zero; and the launch's `reports.tag`.
TRAILER = struct.Struct("<3q3I4xQ")

BLOCK = """\
struct Block {{
    origin0: vec2<u32>, origin1: vec2<u32>, origin2: vec2<u32>,
    extent0: u32, extent1: u32, extent2: u32, zero: u32, serial: u32, kernel: u32,
    words: array<vec4<u32>, {pairs}>,
}}"""
_ONE_BLOCK = "@group(0) @binding(0) var<uniform> block: Block;"
_ONE_LAUNCH = "launch(global_id, local_id, group_id);"

# A chain is several launches of one group each, which that group runs in turn. Their count comes before their blocks.
CHAIN_HEAD = struct.Struct("<I12x")
LONGEST_CHAIN = 64
_CHAIN = f"""\
struct Chain {{ count: vec4<u32>, blocks: array<Block, {LONGEST_CHAIN}> }}
@group(0) @binding(0) var<uniform> chain: Chain;
var<private> block: Block;"""
_EACH_LAUNCH = (
    f"for (var n = 0u; n < chain.count.x; n++) {{ block = chain.blocks[n]; {_ONE_LAUNCH} storageBarrier(); }}"
)

_MAIN = """\
@compute @workgroup_size({group})
fn main(
    @builtin(global_invocation_id) global_id: vec3<u32>,
    @builtin(local_invocation_id) local_id: vec3<u32>,
    @builtin(workgroup_id) group_id: vec3<u32>,
) {{
    {body}
}}
"""


BY_COMPARE_AND_SWAP = """\
fn $name(at: u32, b: $T) -> u32 {
    var seen = atomicLoad(&$memory[at]);
    loop {
        let a = bitcast<$T>(seen);
        let attempt = atomicCompareExchangeWeak(&$memory[at], seen, bitcast<u32>($combined));
        if attempt.exchanged { break; }
        seen = attempt.old_value;
    }
    return seen;
}"""

_FLOAT_SLOT = """\
@group(0) @binding({binding}) var<storage, read_write> slot{slot}: array<atomic<f32>>;
fn add{slot}(at: u32, b: f32) -> u32 {{ return bitcast<u32>(atomicAdd(&slot{slot}[at], b)); }}"""


@dataclass(frozen=True)
class BoundArray:
    """An argument that the kernel touches."""

    number: int  # among the launch's memories
    word: int  # of the argument block, which holds its address
    written: bool
    atomic: bool  # it takes atomics, or stores of less than a word
    accesses: int  # the operations on it. One in a loop counts twice
    is_sum: bool  # they are all atomic additions of float32, which the device has


@dataclass(frozen=True, eq=False)
class WgslEntry(EntryPoint):
    text: str
    words: int
    arrays: tuple[BoundArray, ...]
    scratch_bytes: int  # for each item

    @staticmethod
    def from_json(arrays: list[dict[str, Any]], **fields: Any) -> WgslEntry:
        return WgslEntry(arrays=tuple(BoundArray(**array) for array in arrays), **fields)

    @property
    def block_bytes(self) -> int:
        return TRAILER.size + 16 * -(-self.words // 2)

    @property
    def chain_bytes(self) -> int:
        return CHAIN_HEAD.size + LONGEST_CHAIN * self.block_bytes

    def link(self, slots: Sequence[int], group: tuple[int, int, int], chained: bool = False) -> str:
        """The shader, whose entry point is `main`. `slots` has a number from 0 up for each of `arrays`."""
        lines = [BLOCK.format(pairs=-(-self.words // 2)), _CHAIN if chained else _ONE_BLOCK]
        if self.reports:
            lines.append("@group(0) @binding(1) var<storage, read_write> report: array<atomic<u32>>;")
        if self.scratch_bytes:
            lines.append("@group(0) @binding(2) var<storage, read_write> scratch: array<u32>;")
        exchanges = False  # whether items may hand each other data in global memory
        for slot in sorted(set(slots)):
            sharing = [array for array, own in zip(self.arrays, slots, strict=True) if own == slot]
            exchanges |= any(array.written for array in sharing) and sum(array.accesses for array in sharing) > 1
            lines += declare(slot, sharing)
        if "mc_barrier" in self.text:
            lines.append(f"fn mc_barrier() {{ {'storageBarrier(); ' * exchanges}workgroupBarrier(); }}")
        main = _MAIN.format(group=", ".join(map(str, group[::-1])), body=_EACH_LAUNCH if chained else _ONE_LAUNCH)
        return "\n".join([*lines, "", self.bound_text(slots), main])

    def bound_text(self, slots: Sequence[int]) -> str:
        """The text, with each array's accesses going to its slot."""
        slot_of = {array.word: slot for array, slot in zip(self.arrays, slots, strict=True)}
        return re.sub(r"\$(\w+?)(\d+)\b", lambda found: f"{found[1]}{slot_of[int(found[2])]}", self.text)


def declare(slot: int, arrays: Sequence[BoundArray]) -> list[str]:
    """A binding has one type, so floats are added by the hardware only where nothing else is done with it."""
    if all(array.is_sum for array in arrays):
        return [_FLOAT_SLOT.format(binding=FIRST_SLOT + slot, slot=slot)]
    add = string.Template(BY_COMPARE_AND_SWAP).substitute(
        name=f"add{slot}", memory=f"slot{slot}", T="f32", combined="a + b"
    )
    written, atomic = any(array.written for array in arrays), any(array.atomic for array in arrays)
    access, element = "read_write" if written else "read", "atomic<u32>" if atomic else "u32"
    place = f"slot{slot}[at]"
    load, store = (f"atomicLoad(&{place})", f"atomicStore(&{place}, bits)") if atomic else (place, f"{place} = bits")
    return [
        f"@group(0) @binding({FIRST_SLOT + slot}) var<storage, {access}> slot{slot}: array<{element}>;",
        f"fn load{slot}(at: u32) -> u32 {{ return {load}; }}",
        *[f"fn store{slot}(at: u32, bits: u32) {{ {store}; }}"] * written,
        *[add] * any(array.is_sum for array in arrays),
    ]


@dataclass(frozen=True)
class WgslPlan(GpuPlan[WgslEntry]):
    rank: int

    entry_from_json = WgslEntry.from_json
