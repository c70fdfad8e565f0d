"""Inlines a call of a Python function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType

from manycore.compiler import ir
from manycore.compiler.bindings import Binding
from manycore.compiler.frontend import limits
from manycore.compiler.frontend.arrays.copies import Copies
from manycore.compiler.frontend.builtins import calls
from manycore.compiler.frontend.core import control, heap
from manycore.compiler.frontend.core.context import Callbacks, Tracing, translate_prelude
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source.lookup import source_of
from manycore.compiler.frontend.syntax import loops, statements
from manycore.compiler.frontend.syntax.frame import Frame
from manycore.compiler.frontend.types.objects import Closure
from manycore.compiler.frontend.types.scalars import NumberType, kind_of
from manycore.compiler.frontend.types.symbolic import Keywords, Symbolic, Tuple, storable
from manycore.compiler.merge_types import place
from manycore.compiler.signature import constant
from manycore.lang.annotations import parameter_annotation


def inline(
    context: Tracing, function: FunctionType | Closure, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> Symbolic:
    return run(context, function, _bind(context, function, arguments, keywords))


def run(context: Tracing, function: FunctionType | Closure, parameters: dict[str, Symbolic]) -> Symbolic:
    """What `function` returns, given a value for each of its parameters."""
    is_inner = isinstance(function, Closure)
    code = _code(function) if is_inner else context.captures.watch(context, Binding(function, "__code__"))
    if function in context.calls and not context.in_prelude:
        raise Refusal(
            f"{code.co_name} calls itself, and kernels can't recurse",
            "Write it as a loop, with mc.local(...) for a stack if it needs one",
        )
    if len(context.calls) > limits.MAX_CALL_DEPTH and not context.in_prelude:  # the first is the kernel
        raise Refusal(f"helpers are nested over {limits.MAX_CALL_DEPTH} deep", "Merge some of them")
    source = function.source if isinstance(function, Closure) else source_of(function)
    variables, position, unnamed = context.variables, context.position, context.doubts.unnamed
    context.variables = {name: storable(symbolic) for name, symbolic in parameters.items()}
    context.variables |= heap.cells_in(context, variables)
    if isinstance(function, FunctionType) and not context.in_prelude:
        for name in parameters.keys() & function.__annotations__.keys():
            context.captures.assume_annotated(parameters[name], partial(parameter_annotation, function, name))
    context.calls.append(function)
    context.suspended.append(variables)
    try:

        def body(on_return: control.MergePoint) -> None:
            frame = Frame(context, function, source, on_return)
            try:
                statements.run(frame, source.body)
            finally:  # a closure can outlive its frame only if one path returns, and that path is translated last
                frame.final = context.variables

        with context.notes.calling(
            function if isinstance(function, FunctionType) else place(source.node), context.in_prelude
        ):
            result = control.block(context, body, (), f"what {code.co_name} returns", (source.node, "end"))
    finally:
        context.calls.pop()
        context.suspended.pop()
    variables |= heap.cells_in(context, context.variables)
    context.variables, context.position = variables, position
    if not isinstance(result, Closure):
        context.doubts.unnamed = unnamed
    return result


def _code(function: FunctionType | Closure) -> CodeType:
    return function.source.code if isinstance(function, Closure) else function.__code__


def parameter_names(function: FunctionType | Closure) -> tuple[str, ...]:
    """Positional ones, keyword-only ones, then the `*` and `**` ones."""
    code = _code(function)
    stars = bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]


def _bind(
    context: Tracing, function: FunctionType | Closure, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]
) -> dict[str, Symbolic]:
    code, names = _code(function), parameter_names(function)
    positional, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount

    def wrong(problem: str) -> Refusal:
        return Refusal(f"{code.co_name}() {problem}", f"Its parameters are ({', '.join(names)})")

    bound = dict(zip(names[:positional], arguments, strict=False))
    if code.co_flags & CO_VARARGS:
        bound[names[named]] = Tuple(tuple(storable(symbolic) for symbolic in arguments[positional:]))
    elif len(arguments) > positional:
        raise wrong(f"takes {positional} positional argument{'s' * (positional != 1)}, and is given {len(arguments)}")
    others = {}
    for name, symbolic in keywords.items():
        if name not in names[code.co_posonlyargcount : named]:
            others[name] = storable(symbolic)
        elif name in bound:
            raise wrong(f"is given `{name}` twice")
        else:
            bound[name] = symbolic
    if code.co_flags & CO_VARKEYWORDS:
        bound[names[-1]] = Keywords(others)
    elif others:
        raise wrong(f"has no keyword `{next(iter(others))}`")
    for number, name in enumerate(names[:named]):
        if name not in bound:
            default = _default(context, function, name, number - positional)
            if default is None:
                raise wrong(f"needs a value for `{name}`")
            bound[name] = default
    return bound


def _default(context: Tracing, function: FunctionType | Closure, name: str, from_end: int) -> Symbolic | None:
    """Reads a parameter's default, if it has one. `from_end` is negative for a positional parameter."""
    if isinstance(function, Closure):
        return function.defaults.get(name)
    captures = context.captures
    if from_end >= 0:
        defaults = captures.watch(context, Binding(function, "__kwdefaults__"))
        return captures.read(context, Binding(defaults, name), name) if defaults else None
    defaults = captures.watch(context, Binding(function, "__defaults__")) or ()
    return captures.lift(context, defaults[from_end], name) if -from_end <= len(defaults) else None


CALLBACKS = Callbacks(inline, calls.call, Copies, loops.walk)


def prelude_function(function: Callable[..., object], *arguments: object) -> ir.Callee:
    """Translates a function of the prelude, for a pass to call.

    An IR type or a `NumberType` stands for a parameter, and anything else is a constant.
    """
    kinds = (kind_of(each.dtype) if isinstance(each, ir.Type) else each for each in arguments)
    types = (each if isinstance(each, NumberType) else constant(each) for each in kinds)
    found = translate_prelude(CALLBACKS, function, *types).function
    assert found, function
    return found
