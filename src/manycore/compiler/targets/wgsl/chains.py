"""Links the shader of a graph's chain, in which one group makes small launches of several kernels in turn.

Binding 0 is `COUNTS`: the launches to make, and the rows of the table. Binding 1 is that table, whose rows are a
trailer and an argument block. The trailer's tag holds the number of the launch's case.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence

from manycore.compiler.targets.wgsl.plan import BLOCK, BoundArray, WgslEntry, declare

COUNTS = struct.Struct("<2I8x")
Case = tuple[WgslEntry, tuple[int, ...], int]  # with a slot for each of its arrays, and the rank of its grid

_HEAD = """\
@group(0) @binding(0) var<uniform> counts: vec4<u32>;
@group(0) @binding(1) var<storage, read> table: array<Block>;
var<private> turn: u32;"""

_MAIN = """\
@compute @workgroup_size({group})
fn main(@builtin(local_invocation_index) me: u32) {{
    for (var n = 0u; n < counts.x; n++) {{
        turn = n % counts.y;
        let width = table[turn].extent2;
        let height = table[turn].extent1;
        let items = width * height * table[turn].extent0;
        switch table[turn].kernel {{
{cases}
            default: {{}}
        }}
        storageBarrier();
    }}
}}"""

_CASE = "            case {0}u: {{ for (var i = me; i < items; i += {1}u) {{ launch_{0}({2}, vec3(0u), vec3(0u)); }} }}"
_POSITIONS = {1: "vec3(i, 0u, 0u)", 2: "vec3(i % width, i / width, 0u)"}
_POSITIONS[3] = "vec3(i % width, i / width % height, i / width / height)"


def is_brief(entry: WgslEntry) -> bool:
    """Whether an item has no loop, and needs no more than its position in the grid."""
    return not (entry.reports or entry.scratch_bytes or re.search(r"\b(loop \{|for \(|(local|group)_id\.)", entry.text))


def link(cases: Sequence[Case], group: int) -> str:
    sharing: dict[int, list[BoundArray]] = {}
    texts = []
    for number, (entry, slots, _) in enumerate(cases):
        for array, slot in zip(entry.arrays, slots, strict=True):
            sharing.setdefault(slot, []).append(array)
        names = "|".join(re.findall(r"^(?:fn|var<private>|const|struct) (\w+)", entry.text, re.MULTILINE))
        text = re.sub(rf"(?<![.\w$])({names})\b", rf"\1_{number}", entry.bound_text(slots))
        texts.append(re.sub(r"\bblock\.", "table[turn].", text))
    calls = (_CASE.format(number, group, _POSITIONS[rank]) for number, (_, _, rank) in enumerate(cases))
    head = [BLOCK.format(pairs=max(-(-entry.words // 2) for entry, _, _ in cases)), _HEAD]
    declarations = (line for slot, arrays in sharing.items() for line in declare(slot, arrays))
    return "\n".join([*head, *declarations, *texts, _MAIN.format(group=group, cases="\n".join(calls))])
