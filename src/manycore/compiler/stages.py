"""Records, dumps and verifies the IR between passes, as the settings ask. It loads no pass."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from manycore import settings
from manycore.compiler import ir
from manycore.errors import CompileError

_recording: ContextVar[dict[str, str] | None] = ContextVar("stages", default=None)


@contextmanager
def recording_stages() -> Iterator[dict[str, str]]:
    """Collects the IR after each pass that this thread runs, by the stage's name."""
    stages: dict[str, str] = {}
    token = _recording.set(stages)
    try:
        yield stages
    finally:
        _recording.reset(token)


def is_observing() -> bool:
    return bool(settings.dump_ir or settings.verify_ir) or _recording.get() is not None


def observe(name: str, program: ir.Program) -> None:
    stage, stages, dump = f"{next(program.stage_numbers):02}-{name}", _recording.get(), settings.dump_ir
    if stages is not None:
        stages[stage] = ir.to_text(program)
    if dump is True:
        print(f"# kernel {program.name}, stage {stage}\n{ir.to_text(program)}", file=sys.stderr)
    elif dump:
        kernel = re.sub(r"\W", "_", program.name)[:60]
        folder = dump / f"{kernel}-{os.getpid()}-{program.serial}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{stage}.ir").write_text(ir.to_text(program))
        except OSError as error:
            raise CompileError(f"the IR of kernel {program.name} can't be dumped to {dump}: {error}") from None
    if settings.verify_ir:
        try:
            ir.verify(program)
        except ir.InvalidProgram as error:
            error.add_note(f"in kernel {program.name}, at stage {stage}")
            raise
