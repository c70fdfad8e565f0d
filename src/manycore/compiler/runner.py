"""Runs passes by name. As the settings ask, it skips some, and verifies and dumps the IR after each."""

from __future__ import annotations

import itertools
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from manycore import settings
from manycore.compiler import ir
from manycore.compiler.passes.registry import PASSES, PassContext
from manycore.compiler.passes.rewriter import simplify
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.pipelines import Passes, Pipeline
from manycore.errors import CompileError

_recording: ContextVar[dict[str, str] | None] = ContextVar("stages", default=None)
_serials = itertools.count()


@dataclass(frozen=True)
class Versions:
    """Two programs of one meaning, with the buffers and sites of the original.

    `general` is always right. `fast` lacks the checks that the guard proves, and is right where the guard holds.
    """

    general: ir.Program
    fast: ir.Program
    guard: bytes  # the steps that native/include/evaluator.h evaluates


@contextmanager
def recording_stages() -> Iterator[dict[str, str]]:
    """Collects the IR after each pass that this thread runs, by the stage's name."""
    stages: dict[str, str] = {}
    token = _recording.set(stages)
    try:
        yield stages
    finally:
        _recording.reset(token)


class PassRunner:
    """For one compilation of one kernel."""

    def __init__(self, target: TargetInfo) -> None:
        self.context = PassContext(target)
        self.skipped = settings.skip_passes
        self.verifies, self.dump, self.stages = settings.verify_ir, settings.dump_ir, _recording.get()
        self.serial, self.stage_numbers = next(_serials), itertools.count()
        optional = [name for name, each in PASSES.items() if not each.is_required]
        if unknown := sorted(self.skipped.difference(optional)):
            raise CompileError(f"the pass {unknown[0]!r} can't be skipped. Those that can are {', '.join(optional)}")

    def versions(self, pipeline: Pipeline, program: ir.Program) -> Versions:
        """Leaves `program` as it was."""
        self._observe("frontend", program)
        program = self.run("shared", pipeline.shared, program)
        general, fast = self.run("general", pipeline.general, program), self.run("fast", pipeline.fast, program)
        return Versions(general, fast, self.context.guard.encode())

    def run(self, label: str, names: Passes, program: ir.Program) -> ir.Program:
        """Leaves `program` as it was."""
        original = program
        for name in (name for name in names if name not in self.skipped):
            if PASSES[name].is_in_place and program is original:
                program = simplify(program)  # a copy
            program = PASSES[name].run(program, self.context)
            self._observe(f"{label}-{name}", program)
        return program

    def _observe(self, name: str, program: ir.Program) -> None:
        stage = f"{next(self.stage_numbers):02}-{name}"
        if self.stages is not None:
            self.stages[stage] = ir.to_text(program)
        if self.dump is True:
            print(f"# kernel {program.name}, stage {stage}\n{ir.to_text(program)}", file=sys.stderr)
        elif self.dump:
            kernel = re.sub(r"\W", "_", program.name)[:60]
            folder = self.dump / f"{kernel}-{os.getpid()}-{self.serial}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{stage}.ir").write_text(ir.to_text(program))
            except OSError as error:
                raise CompileError(f"the IR of kernel {program.name} can't be dumped to {self.dump}: {error}") from None
        if self.verifies:
            try:
                ir.verify(program)
            except ir.InvalidProgram as error:
                error.add_note(f"in kernel {program.name}, at stage {stage}")
                raise
