"""Runs the front end's own passes, and between them the checks that need the whole kernel.

They refuse kernels, and add the sites from which faults are reported. So unlike the other passes they run at every
translation, and their result keys the disk cache.
"""

from __future__ import annotations

from collections.abc import Callable

from manycore.compiler import ir
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.passes import aliases, doubts, resources, scratch, uniformity
from manycore.compiler.frontend.passes.overflow import check_overflow
from manycore.compiler.frontend.passes.races import check_races
from manycore.compiler.frontend.passes.registers import promote_arrays
from manycore.compiler.frontend.passes.sentinels import check_sentinels
from manycore.compiler.stages import is_observing, observe
from manycore.errors import LaunchError

# Each changes the program in place. `declare` then lists the buffers and sites that it has come to use.
PASSES: dict[str, Callable[[ir.Program], None]] = {
    "check-sentinels": check_sentinels,
    "check-overflow": check_overflow,
    "promote-arrays": promote_arrays,
    "check-races": check_races,
}


def finish(context: Tracing, name: str, body: ir.Block, has_group: bool) -> ir.Program:
    """The program of the high level that has this body. `has_group` is whether the launch gave a group."""
    captures = context.captures
    doubts.check_host_reads(body, context)
    body.body.nodes[:0] = captures.prologue.nodes
    program = ir.Program(name, body, tuple(captures.buffers), (), captures.words, context.rank, context.group)
    program.is_high, program.is_checked, program.has_float64 = True, context.checked, captures.has("float64")
    is_observed = context.is_kernel and is_observing()

    def show(stage: str) -> None:
        if is_observed:
            observe(stage, declare(program))

    def run(name: str) -> None:
        PASSES[name](program)
        show(f"frontend-{name}")

    doubts.check(body, context.doubts, context.sweeps)
    aliases.check(body, context.by_reference, context.sweeps)
    scratch.place_arrays(program, context.sweeps)
    resources.check_depth(program)
    show("frontend")
    run("check-sentinels")
    run("check-overflow")
    run("promote-arrays")
    declare(program)
    if not program.has_float64:
        resources.check_float64(body)
    resources.check_memory(program, captures.has)
    if program.cooperative:
        if not has_group:
            raise LaunchError(
                f"kernel {name} uses shared memory, barriers or collectives, so it needs `group`. "
                "Launch it with group=..., and a grid that is a multiple of that"
            )
        uniformity.check(program)
    run("check-races")
    return declare(program)


def declare(program: ir.Program) -> ir.Program:
    """Sets the program's buffers to the global ones and those in use, and its sites to those in use."""
    buffers = dict.fromkeys(buffer for buffer in program.buffers if buffer.space == "global")
    sites: dict[ir.Site, None] = {}
    for op in ir.operations(program.body):
        if isinstance(op.attribute, ir.Buffer):
            buffers[op.attribute] = None
        elif isinstance(op.attribute, ir.Site):
            sites[op.attribute] = None
        elif op.code == "copies":
            buffers.update((buffer, None) for copy in op.copies for buffer in (copy.home, *copy.sources))
    program.buffers, program.sites = tuple(buffers), tuple(sites)
    return program
