"""Finds what a vectorized function returns for given types, by translating a call of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from manycore import forks
from manycore.compiler.bindings import Translation
from manycore.compiler.signature import ArgumentType, ArrayType, Options, Signature, without_values
from manycore.errors import CompileError
from manycore.lang.vectorized import TypeProbe
from manycore.ops.elementwise import kernels
from manycore.runtime.launch.kernels import Kernel
from manycore.runtime.launch.premises import Premises, leaves

_MAX_REMEMBERED = 256


class Outcome(Premises):
    """`returned` is as a `TypeProbe` finds it: None if the function always raises."""

    def __init__(self, operands: ArgumentType, translation: Translation, probe: TypeProbe) -> None:
        self.live, self.returned = True, probe.found
        self._probe = probe  # which is among the objects that must live
        super().__init__([operands], translation, lambda: None)

    def holds(self) -> bool:
        return self.live and not self.changed() and self.hidden_values() is not None


def kernel_for(template: Any, function: FunctionType, options: Options) -> Kernel:
    """A kernel of the template's code, which errors, profiles and the tuner take for the user's function."""
    copy = FunctionType(template.__code__, template.__globals__, function.__name__)
    copy.__qualname__, copy.__module__ = function.__qualname__, function.__module__
    copy.__annotations__ = dict(template.__annotations__)
    return Kernel(copy, options)


class Inference:
    def __init__(self, function: FunctionType, options: Options, on_change: Callable[[], None]) -> None:
        """`on_change` is called as `is_steady` becomes false, when a global is first seen to have changed."""
        self.function, self.is_steady, self._on_change = function, True, on_change
        self._kernel = kernel_for(kernels.find_types, function, options)
        self._outcomes: dict[object, Outcome | None] = {}

    def outcome(self, samples: tuple[Any, ...], form: kernels.Form, is_optional: bool = False) -> Outcome | None:
        """`samples` have the types of the function's own arguments. Raises `CompileError`.

        If it `is_optional`, it gives None instead, as it does ever after for this form.
        """
        given = TypeProbe(), samples, self.function, form
        return self._kernel._with_types(given, partial(self._look_up, is_optional))

    def refusal(self, problem: str, hint: str) -> CompileError:
        code = self.function.__code__
        where = f'File "{code.co_filename}", line {code.co_firstlineno}'
        return CompileError(f"the vectorized function {self.function.__name__} {problem}\n  {where}\n  {hint}.")

    def _look_up(self, is_optional: bool, values: tuple[Any, ...]) -> Outcome | None:
        probe, _, _, form = values
        types = self._kernel._parameters().describe(values)
        key = without_values(types[1]), form, is_optional
        found = self._outcomes.get(key)
        if found.holds() if found else key in self._outcomes:
            return found
        if is_full := len(self._outcomes) >= _MAX_REMEMBERED:
            self._outcomes.clear()
        if (found or is_full) and self.is_steady:
            self.is_steady = False
            self._on_change()
        try:
            translation = self._translate(types)
            found = Outcome(types[1], translation, probe)
        except CompileError:
            if not is_optional:
                raise
            found = None
        self._outcomes[key] = found
        return found

    def _translate(self, types: tuple[ArgumentType, ...]) -> Translation:
        from manycore.compiler import frontend, ir

        with forks.held_off():
            translation = frontend.translate(self._kernel.function, Signature(types, 0), self._kernel.options)
        program = translation.program
        arguments = program.buffers[: sum(isinstance(type, ArrayType) for type in leaves(types))]
        for op in ir.operations(program.body):
            if op.code in ir.opcodes.WRITES and op.buffer in arguments:
                assert op.position is not None
                raise CompileError(
                    f"a vectorized function can't change its arguments\n  in kernel {program.name}\n"
                    f"{op.position.traceback()}\n  Work on a `.copy()`, and return the result."
                )
        return translation
