"""The front end's entry points."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FunctionType, MethodType

from manycore import lang
from manycore.compiler import ir
from manycore.compiler.bindings import Binding, NeedsAttributes, Translation
from manycore.compiler.frontend import composites  # noqa: F401 (it registers its classes)
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.captures import Captures
from manycore.compiler.frontend.core.changing import NeedsConstants
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.passes.aliases import NeedsReferences
from manycore.compiler.frontend.passes.pipeline import finish
from manycore.compiler.frontend.passes.rules import translate_rules
from manycore.compiler.frontend.source.lookup import first_line
from manycore.compiler.frontend.syntax import inlining
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import Number, Static, Symbolic
from manycore.compiler.merge_types import MergeTypes
from manycore.compiler.signature import Options, Signature
from manycore.compiler.stack import deep_stack
from manycore.errors import CompileError, LaunchError


@deep_stack()
def translate(
    function: Callable[..., object],
    signature: Signature,
    options: Options,
    dynamic: Collection[Binding] = frozenset(),
    *,
    features: Collection[str] | None = None,
    words: Sequence[int] | None = None,
) -> Translation:
    """The kernel as IR.

    The numbers that `dynamic` names become hidden arguments, but for those whose meaning needs a constant. `features`
    are the device's, or None for all. `words` are the argument block of a launch that must be within the result's
    `ranges`. Raises `CompileError`, or `LaunchError` if the grid or group doesn't suit.
    """

    def attempt(hidden: Collection[Binding]) -> Translation:
        by_reference: set[Hashable] = set()
        cuts_windows = True
        while True:
            context = Tracing(options, Captures(hidden, features), inlining.CALLBACKS)
            context.by_reference, context.sweeps.words, context.cuts_windows = by_reference, words, cuts_windows
            try:
                return _translate(function, signature, context)
            except NeedsReferences as need:
                by_reference |= need.keys
            except CompileError:
                if not context.has_cut_windows:
                    raise
                by_reference, cuts_windows = set(), False  # their second traces may be what passed a limit

    if dynamic:
        with suppress(CompileError, NeedsConstants):
            return attempt(dynamic)
    best = attempt(())
    hidden: list[Binding] = []
    for binding, _ in best.constants if len(dynamic) > 1 else ():
        if binding in dynamic:
            with suppress(CompileError, NeedsConstants):
                best = attempt([*hidden, binding])
                hidden.append(binding)
    return best


@deep_stack()
def find_merge_types(function: Callable[..., object], signature: Signature, options: Options) -> MergeTypes:
    """Traces the kernel as `translate` does, for the interpreter."""
    context = Tracing(options, Captures(), inlining.CALLBACKS)
    launch = context.notes.types = MergeTypes()
    return launch.callees[None][_trace(function, signature, context)[0]]


def _trace(given: Callable[..., object], signature: Signature, context: Tracing) -> tuple[FunctionType, ir.Block]:
    captures = context.captures
    context.rank = signature.rank
    context.group = _group(signature)
    function = given.__func__ if isinstance(given, MethodType) else given
    if not isinstance(function, FunctionType):
        raise CompileError(f"a kernel must be a Python function, not {given!r}. Wrap it in one")
    names = inlining.parameter_names(function)
    parameters: dict[str, Symbolic] = {}
    body = ir.Block()
    with _fetching(captures), _reporting(context, function):
        if isinstance(given, MethodType):
            parameters[names[0]], names = captures.lift(context, given.__self__, names[0]), names[1:]
        if len(names) != len(signature.arguments):
            raise LaunchError(f"{function.__name__} takes {len(names)} arguments, not {len(signature.arguments)}")
        annotations = lang.parameter_annotations(function)
        for name, type in zip(names, signature.arguments, strict=True):
            lengths = getattr(annotations.get(name), "shape", None)
            parameters[name] = captures.argument(context, type, name, lengths or ())
        with context.inside(body.body, nests=False):
            inlining.run(context, function, parameters)
            body.body.exit = ir.Exit(body)
    return function, body


def _translate(given: Callable[..., object], signature: Signature, context: Tracing) -> Translation:
    (function, body), captures = _trace(given, signature, context), context.captures
    with _reporting(context, function):
        program = finish(context, function.__name__, body, signature.group is not None)
        translate_rules(context, program)
    hidden = tuple((binding, type) for binding, (type, _) in captures.hidden.items())
    constants, folds = tuple(captures.constants.items()), tuple(captures.folds.values())
    ranges = tuple((word, *range) for word, range in sorted(context.sweeps.ranges.items()))
    return Translation(program, constants, hidden, frozenset(captures.changing), folds, ranges)


def _group(signature: Signature) -> tuple[int, int, int]:
    # Where the launch leaves it open: a size that every device allows, and rows that fill a GPU's warps.
    given = signature.group or ((256,) if signature.rank == 1 else (8, 32))
    depth, height, width = (1, 1, *given)[-3:]
    return depth, height, width


def translate_function(
    function: Callable[..., object], types: tuple[ir.Type, ...], constants: dict[str, object]
) -> ir.Program:
    """A function of numbers as IR, unchecked and exact.

    Its operands are the `argument`s from word 0, and its result is `program.body.results[0]`. Of `constants`, it is
    given those for which it has a parameter.
    """
    assert isinstance(function, FunctionType)
    captures = Captures()
    captures.words = len(types)
    context = Tracing(Options(checked=False), captures, inlining.CALLBACKS)
    context.is_kernel = False
    arguments = [Number(scalars.kind_of(type.dtype), captures.word(word, type)) for word, type in enumerate(types)]
    names = inlining.parameter_names(function)
    keywords: dict[str, Symbolic] = {name: Static(value) for name, value in constants.items() if name in names}
    body = ir.Block()
    with _reporting(context, function):
        with context.inside(body.body, nests=False):
            returned = operands.number(context, inlining.inline(context, function, arguments, keywords), "the result")
            value = conversions.materialize(context, returned).value
            body.results, body.body.exit = (ir.Value(value.type),), ir.Exit(body, (value,))
        return finish(context, function.__name__, body, False)


@contextmanager
def _fetching(captures: Captures) -> Iterator[None]:
    """A translation that has fetched attributes serves only to find them. A real error will come again."""
    try:
        yield
    except CompileError:
        if not captures.fetched:
            raise
    if captures.fetched:
        raise NeedsAttributes


@contextmanager
def _reporting(context: Tracing, function: FunctionType) -> Iterator[None]:
    """Turns a refusal into the error that the user sees."""
    code = function.__code__
    line = first_line(function).rstrip()
    start = len(line) - len(line.lstrip())
    heading = ir.Position(code.co_filename, code.co_firstlineno, line, start, len(line), code.co_name)
    context.position = heading
    try:
        try:
            yield
        except RecursionError:
            raise Refusal(
                "the kernel's expressions, branches and helpers are nested too deeply for Python's stack",
                "Name some parts of long expressions, or merge helpers",
            ) from None
    except Refusal as refusal:
        position = refusal.position or context.position or heading
        where = position.traceback() if position.text else f'  File "{position.file}", line {position.line}'
        is_advised = context.advice and any(word in refusal.problem for word in ("array", "shape"))
        hint = f"{context.advice}. Otherwise: {refusal.hint}" if is_advised else refusal.hint
        raise CompileError(f"{refusal.problem}\n  in kernel {function.__name__}\n{where}\n  {hint}.") from None
