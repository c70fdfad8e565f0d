"""Translates statements, but for loops."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from manycore.compiler.frontend.builtins import calls
from manycore.compiler.frontend.core import control, text
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source import liveness
from manycore.compiler.frontend.syntax import assignment, comprehensions, loops
from manycore.compiler.frontend.syntax.expressions import EVALUATORS, closure, condition, decide, evaluate, given
from manycore.compiler.frontend.syntax.frame import Frame, know_set
from manycore.compiler.frontend.types.symbolic import NONE, Failure, Number, Static, Text, storable

_LONGEST_NESTED_CHAIN = 6  # of `elif`s. A longer one is laid out flat
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Try: ("`try`", "Test for the case with `if`"),
    ast.TryStar: ("`try`", "Test for the case with `if`"),
    ast.With: ("`with`", "Put it around the launch"),
    ast.Match: ("a pattern for a mapping, or one for a class by position", "Name its fields, as in `case Point(x=0)`"),
    ast.Delete: ("`del`", "Leave it out"),
    ast.Import: ("`import`", "Import it at the top of the file"),
    ast.ImportFrom: ("`import`", "Import it at the top of the file"),
    ast.ClassDef: ("a `class` of their own", "Define it outside the kernel"),
}


def run(frame: Frame, body: Sequence[ast.stmt]) -> None:
    for node in body:
        frame.at(node)
        frame.context.step()
        if type(node) not in _TRANSLATORS:
            what, hint = _UNSUPPORTED.get(type(node), ("this kind of statement", "Do it before the launch"))
            raise Refusal(f"kernels can't have {what}", hint)
        _TRANSLATORS[type(node)](frame, node)


def _if(frame: Frame, node: ast.If) -> None:
    live = frame.source.liveness.after[node]
    chain = liveness.elif_chain(node)
    if len(chain) <= _LONGEST_NESTED_CHAIN:
        decide(frame, node.test, partial(run, frame, node.body), partial(run, frame, node.orelse), live, (node, "end"))
        return
    cases = [
        (partial(condition, frame, link.test), given(frame, link.test, True, partial(run, frame, link.body)))
        for link in chain
    ]
    control.first_of(frame.context, cases, partial(run, frame, chain[-1].orelse), live, (node, "end"))


def _return(frame: Frame, node: ast.Return) -> None:
    symbolic = evaluate(frame, node.value) if node.value else NONE
    frame.at(node)
    if frame.is_kernel and not (isinstance(symbolic, Static) and symbolic.value is None):
        raise Refusal(f"a kernel returns nothing, and this is {symbolic.describe()}", "Write the result to an array")
    frame.on_return.arrive(storable(symbolic))


def _assert(frame: Frame, node: ast.Assert) -> None:
    if sys.flags.optimize:  # as `python -O` does
        return
    context = frame.context

    def message() -> Text:
        if node.msg is None:
            return Text((f"assertion failed: {frame.source.quote(node.test)}",))
        return text.concatenate(["assertion failed: ", text.show(context, evaluate(frame, node.msg))])

    def fail() -> None:
        shown = message()
        frame.at(node)
        site, values = text.report(context, shown)
        context.fault(site, *values)

    holds = condition(frame, node.test)
    frame.at(node)
    if isinstance(holds, Number) and (node.msg is None or isinstance(node.msg, ast.Constant)):
        context.effect("check", holds.value, attribute=text.report(context, message())[0])
    else:
        control.branch(context, holds, control.nothing, fail)
    if frame.source.has_walrus:
        know_set(context, liveness.set_when(node.test, True))


def _raise(frame: Frame, node: ast.Raise) -> None:
    context = frame.context
    raised = evaluate(frame, node.exc) if node.exc else NONE
    frame.at(node)
    if isinstance(raised, Static) and isinstance(raised.value, type):
        raised = calls.call(context, raised, [], {})
    if not isinstance(raised, Failure):
        raise Refusal(f"`raise` needs an exception, not {raised.describe()}", 'Write raise ValueError("why")')
    heading = raised.cls.__name__ + (": " if raised.message.pieces else "")
    site, values = text.report(context, text.concatenate([heading, raised.message]))
    context.fault(site, *values)


def _define(frame: Frame, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        frame.at(node.decorator_list[0])
        raise Refusal("an inner function can't have a decorator", "Leave it out, or call it yourself: f = decorate(f)")
    frame.write(node.name, closure(frame, node))


def _global(frame: Frame, node: ast.Global) -> None:
    if frame.outer:
        raise Refusal("an inner function can't have `global`", "Leave it out: a kernel can only read a global")


EVALUATORS.update({ast.ListComp: comprehensions.of_list, ast.GeneratorExp: comprehensions.of_generator})
_TRANSLATORS: dict[type, Callable[[Frame, Any], object]] = {
    ast.Assign: assignment.plain,
    ast.AugAssign: assignment.augmented,
    ast.AnnAssign: assignment.annotated,
    ast.Expr: lambda frame, node: evaluate(frame, node.value),
    ast.If: _if,
    ast.For: lambda frame, node: loops.for_loop(frame, node, run),
    ast.While: lambda frame, node: loops.while_loop(frame, node, run),
    ast.Break: lambda frame, node: frame.loops[-1].on_break.arrive(),
    ast.Continue: lambda frame, node: frame.loops[-1].on_continue.arrive(),
    ast.Return: _return,
    ast.Assert: _assert,
    ast.Raise: _raise,
    ast.FunctionDef: _define,
    ast.Global: _global,
    **dict.fromkeys((ast.Pass, ast.Nonlocal), lambda frame, node: None),
}
