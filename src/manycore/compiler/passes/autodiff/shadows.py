"""Gives each active buffer a shadow of the same layout, which holds its tangents or its adjoints."""

from __future__ import annotations

from dataclasses import replace

from manycore.compiler import ir
from manycore.compiler.passes.autodiff.activity import Activity


def add_shadows(activity: Activity) -> tuple[ir.Program, dict[ir.Buffer, ir.Buffer]]:
    """A program with the same body, whose argument block goes on with the global shadows, in their buffers' order."""
    program = replace(activity.program)
    shadows = {}
    for buffer in (buffer for buffer in activity.program.buffers if buffer in activity.buffers):
        if buffer.space == "global":
            shadows[buffer] = add_array(program, buffer)
        else:
            shadows[buffer] = replace(buffer)
            program.buffers += (shadows[buffer],)
    return program, shadows


def add_array(program: ir.Program, like: ir.Buffer) -> ir.Buffer:
    """Appends an array to the program's arguments, in place."""
    buffer = replace(like, word=program.words)
    count = sum(each.space == "global" for each in program.buffers)
    program.buffers = (*program.buffers[:count], buffer, *program.buffers[count:])
    program.words += 1 + 2 * buffer.ndim
    return buffer
