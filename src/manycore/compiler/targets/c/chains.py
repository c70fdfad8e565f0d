"""Writes the OpenCL kernel `mc_chain`, in which one group makes many small launches in turn.

Its parameters are a table, the number of its rows, the number of launches to make, and the buffers. A row has, as
64-bit words: the number of its kernel, the argument block, and the number of each array's buffer.
"""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler import ir
from manycore.compiler.targets.c.dialect import CTarget
from manycore.compiler.targets.c.kernel import CKernelEmitter
from manycore.compiler.targets.c.unit import CUnit

BUFFERS = 24

_CHAIN = """\
kernel void mc_chain(global const i64 *table, int rows, int count, {parameters}) {{
    global u8 *const buffers[] = {{{buffers}}};
    for (int n = 0, row = 0; n < count; n++, row = row + 1 < rows ? row + 1 : 0) {{
        global const i64 *words = table + row * {width} + 1;
        switch (words[-1]) {{
{cases}
        }}
        {barrier};
    }}
}}"""

_CASE = """\
        case {number}: {{
            {block} block = {{{{0}}}};
            for (int word = 0; word < {words}; word++) block.word[word] = words[word];
            {items}
                {name}(block, 0, {arguments});
            break;
        }}"""

# On a CPU the group is one work-item, so that the driver has no barrier to get wrong.
_EACH_ITEM = "for (int z = 0; z < block.word[0]; z++) for (int y = 0; y < block.word[1]; y++) "
_EACH_ITEM += "for (int x = 0; x < block.word[2]; x++)"
_OWN_ITEM = """\
int item = get_local_id(0), width = block.word[2], height = block.word[1];
            for (int x, y, z; x = item % width, y = item / width % height, z = item / width / height, z < block.word[0];
                 item += get_local_size(0))"""


class _LinkEmitter(CKernelEmitter):
    """Writes a function that does one item's work."""

    def head(self, group: tuple[int, int, int] | None) -> str:
        return f"{self.dialect.inline} void {self.entry.name}({', '.join(self.parameters())}, i64 z, i64 y, i64 x) {{"

    def native(self, code: str, axis: int) -> str:
        return "zyx"[axis]


def emit_chain(programs: Sequence[tuple[ir.Program, bool]], target: CTarget) -> tuple[str, int]:
    """The source, and the words in a row. Each program is lowered, and comes with whether its arrays are disjoint."""
    unit = CUnit(target)
    links = [
        _LinkEmitter(unit, program, f"mc_link{number}", disjoint, ragged=False)
        for number, (program, disjoint) in enumerate(programs)
    ]
    cases = []
    for number, link in enumerate(links):
        words = link.program.words
        arguments = [*(f"buffers[words[{words + n}]]" for n in range(len(link.memory.arrays))), "z", "y", "x"]
        items, name = _EACH_ITEM if target.is_cpu else _OWN_ITEM, link.entry.name
        fields = {"number": number, "block": link.block_type(), "words": words, "items": items, "name": name}
        cases.append(_CASE.format(**fields, arguments=", ".join(arguments)))
    width = max(1 + link.program.words + len(link.memory.arrays) for link in links)
    chain = _CHAIN.format(
        parameters=", ".join(f"global u8 *buffer{n}" for n in range(BUFFERS)),
        buffers=", ".join(f"buffer{n}" for n in range(BUFFERS)),
        width=width,
        cases="\n".join(cases),
        # The fence keeps the compiler from reordering the accesses of launches that see memory as different types.
        barrier="mem_fence(CLK_GLOBAL_MEM_FENCE)" if target.is_cpu else target.dialect.barrier,
    )
    return unit.source([*(link.text() for link in links), chain]), width
