"""Runs passes by name. As the settings ask, it skips some, and verifies and dumps the IR after each."""

from __future__ import annotations

from dataclasses import dataclass

from manycore import settings
from manycore.compiler import ir
from manycore.compiler.passes.registry import PASSES, PassContext
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.pipelines import LOWERING, Passes, Pipeline
from manycore.compiler.stages import observe
from manycore.errors import CompileError


@dataclass(frozen=True)
class Versions:
    """Two programs of one meaning, with the buffers and sites of the original.

    `general` is always right. `fast` lacks the checks that the guard proves, and is right where the guard holds.
    """

    general: ir.Program
    fast: ir.Program
    guard: bytes  # the steps that native/include/evaluator.h evaluates


def lower(program: ir.Program) -> ir.Program:
    """A program of the high level in the form that back ends take. Leaves `program` as it was."""
    return PassRunner(TargetInfo()).run("high", LOWERING, program)


class PassRunner:
    """Runs the passes of one compilation of one kernel."""

    def __init__(self, target: TargetInfo) -> None:
        self.context = PassContext(target)
        self.skipped = settings.skip_passes
        optional = [name for name, each in PASSES.items() if not each.is_required]
        if unknown := sorted(self.skipped.difference(optional)):
            raise CompileError(f"the pass {unknown[0]!r} can't be skipped. Those that can are {', '.join(optional)}")

    def versions(self, pipeline: Pipeline, program: ir.Program) -> Versions:
        """Makes the general and the fast version. Leaves `program` as it was."""
        program = self.run("shared", pipeline.shared, program)
        general, fast = self.run("general", pipeline.general, program), self.run("fast", pipeline.fast, program)
        return Versions(general, fast, self.context.guard.encode())

    def run(self, label: str, names: Passes, program: ir.Program) -> ir.Program:
        """Runs the named passes in order, as stages with this label. Leaves `program` as it was."""
        original = program
        for name in (name for name in names if name not in self.skipped):
            if PASSES[name].is_in_place and program is original:
                program = simplify(program)  # a copy
            program = PASSES[name].run(program, self.context)
            observe(f"{label}-{name}", program)
        return program
