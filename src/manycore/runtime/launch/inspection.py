"""`Kernel.inspect`."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import FunctionType

from manycore.compiler import frontend, ir, runner
from manycore.compiler.signature import Options, Signature
from manycore.compiler.stages import recording_stages
from manycore.errors import CompileError, DeviceError
from manycore.runtime import discovery


@dataclass(frozen=True)
class Inspection:
    target: str
    ir: str = field(repr=False)
    source: str = field(repr=False)
    binary: bytes = field(repr=False)
    notes: tuple[str, ...]  # the lines that compute in float64, and those that gather
    stages: dict[str, str] = field(repr=False)  # the IR after each pass, in order
    schedule: str = ""  # on the CPU: the first compile's, which `source` follows
    obstacles: tuple[str, ...] = ()  # and the lines that stand in the way of a better one
    tuned: tuple[str, ...] = ()  # the schedules that tuning has settled on in this process, the latest first
    orders: tuple[str, ...] = ()  # the legal orders of the grid's axes and of the loops, but for the source's


def inspect(
    function: FunctionType, signature: Signature, options: Options, target: str, tuned: tuple[str, ...]
) -> Inspection:
    try:
        backend = discovery.find_backend(str(target).partition(":")[0])._load()
    except (DeviceError, ImportError) as error:
        raise CompileError(f"there is no target {target!r}: {error}") from None
    if not hasattr(backend, "inspect"):
        raise CompileError(f"there is no target {target!r}: that back end compiles nothing")
    with recording_stages() as stages:
        program = runner.lower(frontend.translate(function, signature, options).program)
        source, binary, notes, *choice = backend.inspect(program, target)
    notes = tuple(dict.fromkeys([*_float64_notes(program), *notes]))
    schedule, obstacles, orders = choice or ("", (), ())
    tuned = tuple(text or schedule for text in tuned)
    return Inspection(
        target, ir.to_text(program), source, binary, notes, stages, schedule, tuple(obstacles), tuned, tuple(orders)
    )


def _float64_notes(program: ir.Program) -> list[str]:
    lines = {
        (op.position.file, op.position.line): op.position.text.strip()
        for op in ir.operations(program.body)
        if op.position is not None and op.result is not None and op.result.type is ir.F64
        if op.code == "math" or (op.code in ir.opcodes.ARITHMETIC and op.code != "select")
    }
    return [f'"{file}", line {line} computes in float64: {text}' for (file, line), text in sorted(lines.items())]
