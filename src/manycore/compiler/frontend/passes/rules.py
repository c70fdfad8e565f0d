"""Translates the rules of `mc.custom_vjp`, each as a program of its own that the reverse pass can inline."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from manycore.compiler import ir
from manycore.compiler.frontend.core.captures import Captures
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.passes.pipeline import finish
from manycore.compiler.signature import HEADER_WORDS


def translate_rules(context: Tracing, program: ir.Program) -> None:
    """Sets the `backward` of each call that has a rule."""
    for op in ir.operations(program.body) if context.rules else ():
        if context.rules and op.code == "call" and op.callee in context.rules:
            op.callee.backward = _translate(context, op, context.rules.pop(op.callee))


def _translate(
    outer: Tracing, call: ir.Op, trace: Callable[[Tracing, Sequence[ir.Value]], Sequence[ir.Value]]
) -> ir.Callee | str:
    captures = Captures(features=outer.captures.features)
    context, body = Tracing(outer.options, captures, outer.callbacks), ir.Block()
    context.rules, context.is_kernel, context.position = None, False, call.position
    context.rank, context.group = outer.rank, outer.group
    types = [value.type for value in (*call.operands, *call.callee.body.results)]
    words = range(HEADER_WORDS, HEADER_WORDS + len(types))
    captures.words = words.stop
    try:
        with context.inside(body.body, nests=False):
            found = tuple(trace(context, list(map(captures.word, words, types))))
            body.results, body.body.exit = tuple(ir.Value(value.type) for value in found), ir.Exit(body, found)
        program = finish(context, "rule", body, True)
    except Refusal as refusal:
        refusal.position = refusal.position or context.position
        raise
    outer.captures.constants |= captures.constants
    if captures.hidden or program.cooperative or context.sweeps.ranges or not body.results:
        return "the rule of this call reads a global array, works with its group, or always fails, which a rule can't"
    given = {op.word: op for op in ir.operations(body) if op.code == "argument" and op.word in words}
    body.body.nodes = [node for node in body.body.nodes if node not in given.values()]
    used = (given[word].result if word in given else None for word in words)
    parameters = tuple(value or ir.Value(type) for value, type in zip(used, types, strict=True))
    return ir.Callee("rule", parameters, body, is_rule=True)
