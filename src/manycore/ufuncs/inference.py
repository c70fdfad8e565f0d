"""Finds what a vectorized function returns for given types, by translating a call of it."""

from __future__ import annotations

from types import FunctionType
from typing import Any, NamedTuple

from manycore import forks
from manycore.compiler import signature
from manycore.compiler.bindings import Binding, Translation
from manycore.compiler.signature import ArgumentType, Options, Signature, TupleType
from manycore.errors import CompileError, LaunchError
from manycore.lang.vectorized import TypeProbe
from manycore.ops.elementwise import kernels

_MAX_REMEMBERED = 256


class Outcome(NamedTuple):
    returned: Any  # as a `TypeProbe` finds it: None if the function always raises
    reads_arrays: bool  # global ones
    constants: tuple[tuple[Binding, object, object], ...]  # each with its key, and the value that keeps that valid
    hidden: tuple[tuple[Binding, ArgumentType], ...]

    def holds(self) -> bool:
        """Whether the globals are still those that it was found with."""
        return all(
            (now := binding.read()) is value or signature.constant_key(now) == key
            for binding, value, key in self.constants
        ) and all(_has_type(binding.read(), type) for binding, type in self.hidden)


def _has_type(value: object, type: ArgumentType) -> bool:
    try:
        return signature.describe(value) == type
    except LaunchError:
        return False


def named_after(template: Any, function: FunctionType) -> FunctionType:
    """A copy of a kernel's function that errors, profiles and the tuner take for the user's."""
    copy = FunctionType(template.__code__, template.__globals__, function.__name__)
    copy.__qualname__, copy.__module__ = function.__qualname__, function.__module__
    copy.__annotations__ = dict(template.__annotations__)
    return copy


class Inference:
    def __init__(self, function: FunctionType, options: Options) -> None:
        self.function, self._options = function, options
        self._kernel = named_after(kernels.find_types, function)
        self._outcomes: dict[object, Outcome] = {}
        self._refused: set[object] = set()

    def attempt(self, types: tuple[ArgumentType, ...], form: kernels.Form) -> Outcome | None:
        """Like `outcome`, but gives None if the function can't be compiled in this form, or once couldn't."""
        if (types, form) not in self._refused:
            try:
                return self.outcome(types, form)
            except CompileError:
                self._refused.add((types, form))
        return None

    def outcome(self, types: tuple[ArgumentType, ...], form: kernels.Form) -> Outcome:
        """`types` are those of the function's own arguments. Raises `CompileError`."""
        found = self._outcomes.get((types, form))
        if found is None or not found.holds():
            if len(self._outcomes) >= _MAX_REMEMBERED:
                self._outcomes.clear()
            found = self._outcomes[types, form] = self._infer(types, form)
        return found

    def refusal(self, problem: str, hint: str) -> CompileError:
        code = self.function.__code__
        where = f'File "{code.co_filename}", line {code.co_firstlineno}'
        return CompileError(f"the vectorized function {self.function.__name__} {problem}\n  {where}\n  {hint}.")

    def _infer(self, types: tuple[ArgumentType, ...], form: kernels.Form) -> Outcome:
        from manycore.compiler import frontend

        probe, constant = TypeProbe(), signature.constant
        arguments = constant(probe), TupleType(types), constant(self.function), constant(form)
        with forks.held_off():
            translation = frontend.translate(self._kernel, Signature(arguments, 0), self._options)
        self._refuse_writes(translation, sum(isinstance(type, signature.ArrayType) for type in types))
        constants = tuple((binding, value, signature.constant_key(value)) for binding, value in translation.constants)
        return Outcome(probe.found, bool(translation.hidden), constants, translation.hidden)

    def _refuse_writes(self, translation: Translation, arrays: int) -> None:
        from manycore.compiler import ir

        program = translation.program
        for op in ir.operations(program.body):
            if op.code in ir.opcodes.WRITES and op.buffer in program.buffers[:arrays]:
                assert op.position is not None
                raise CompileError(
                    f"a vectorized function can't change its arguments\n  in kernel {program.name}\n"
                    f"{op.position.traceback()}\n  Work on a `.copy()`, and return the result."
                )
