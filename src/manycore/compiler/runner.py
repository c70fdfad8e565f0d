"""Runs passes by name. As the settings ask, it skips some, and verifies and dumps the IR after each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from manycore import settings
from manycore.compiler import ir
from manycore.compiler.passes.registry import PASSES, Offers, PassContext
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.plan import GangPlan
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


def most_promising(name: str, offers: Offers) -> int:
    """The setting of an optional pass that promises most, or 0 to leave it out."""
    gains = {0: 1.0, **offers}
    return max(gains, key=gains.__getitem__)


class PassRunner:
    """Runs the passes of one compilation of one kernel."""

    def __init__(self, target: TargetInfo, choose: Callable[[str, Offers], int] = most_promising) -> None:
        self.context, self.choose = PassContext(target), choose
        self.offers: dict[str, Offers] = {}  # of the optional passes that have had their turn
        self.skipped = settings.skip_passes
        optional = [name for name, each in PASSES.items() if not each.is_required]
        if unknown := sorted(self.skipped.difference(optional)):
            raise CompileError(f"the pass {unknown[0]!r} can't be skipped. Those that can are {', '.join(optional)}")

    def versions(self, pipeline: Pipeline, program: ir.Program) -> Versions:
        """Makes the general and the fast version. Leaves `program` as it was."""
        program = self.run("shared", pipeline.shared, program)
        general, fast = self.run("general", pipeline.general, program), self.run("fast", pipeline.fast, program)
        return Versions(general, fast, self.context.guard.encode())

    def run(self, label: str, names: Passes, program: ir.Program, plan: GangPlan | None = None) -> ir.Program:
        """Runs the named passes in order, as stages with this label. Leaves `program` as it was."""
        original, context = program, replace(self.context, plan=plan) if plan else self.context
        for name in (name for name in names if name not in self.skipped):
            if not self._is_chosen(name, program):
                continue
            if PASSES[name].is_in_place and program is original:
                program = simplify(program)  # a copy
            program = PASSES[name].run(program, context)
            observe(f"{label}-{name}", program)
        return program

    def _is_chosen(self, name: str, program: ir.Program) -> bool:
        if (find_offers := PASSES[name].offers) is None:
            return True
        self.offers[name] = find_offers(program, self.context)
        self.context.options[name] = self.choose(name, self.offers[name])
        return bool(self.context.options[name])
