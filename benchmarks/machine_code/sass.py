"""Reads a kernel's instructions out of a cubin, with NVIDIA's disassembler."""

import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cuda import pathfinder

_INSTRUCTION = re.compile(r"/\*\w+\*/\s+(@!?\w+ )?\s*([\w.]+)(.*);")


class Instruction(NamedTuple):
    opcode: str  # with its modifiers, as in LDG.E.128
    line: int  # of the Python source, or 0
    c_line: int


@dataclass(eq=False)
class BasicBlock:
    instructions: list[Instruction] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # that it may jump to
    falls_through: bool = True
    exits: bool = False  # whether the thread may end after it
    successors: list["BasicBlock"] = field(default_factory=list, repr=False)


def disassembler() -> str | None:
    return pathfinder.find_nvidia_binary_utility("nvdisasm")


def disassemble(cubin: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        return subprocess.run([disassembler(), "-c", "-g", path], capture_output=True, text=True, check=True).stdout


def resources(log: str, entry: str) -> tuple[int, int]:
    """The registers and the bytes of spill stores, from the log of `ptxas -v`."""
    found = re.search(rf"properties for {entry}\n.*?(\d+) bytes spill stores.*?Used (\d+) registers", log, re.S)
    return int(found[2]), int(found[1])


def basic_blocks(listing: str, entry: str, source: str) -> list[BasicBlock]:
    """The entry's blocks, its first one first. The comments `// line N` of `source` give the lines of Python."""
    python_lines = [0]
    for text in source.split("\n"):
        marks = re.findall(r"// line (\d+)", text)
        python_lines.append(int(marks[-1]) if marks else 0 if "__global__" in text else python_lines[-1])
    blocks, labelled, c_line = [BasicBlock()], {}, 0
    for text in listing.partition(f"\n.text.{entry}:\n")[2].partition("//-----")[0].splitlines():
        if found := re.search(r'## File ".*program.cu", line (\d+)', text):
            c_line = int(found[1])
        elif text.endswith(":"):
            blocks.append(BasicBlock())
            labelled[text[:-1]] = blocks[-1]
        elif (found := _INSTRUCTION.search(text)) and found[2] != "NOP":
            predicate, opcode, operands = found.groups()
            block, name = blocks[-1], opcode.partition(".")[0]
            block.instructions.append(Instruction(opcode, python_lines[c_line], c_line))
            if name in ("BRA", "BRX", "EXIT", "RET"):
                block.labels, block.exits = re.findall(r"\.L_\w+", operands), name == "EXIT"
                block.falls_through = bool(predicate or re.search(r"\bU?P\d|\bUR\d", operands)) and name != "BRX"
                blocks.append(BasicBlock())
    for block, following in pairwise(blocks):
        block.successors = [following] * block.falls_through + [labelled[label] for label in block.labels]
    return blocks
