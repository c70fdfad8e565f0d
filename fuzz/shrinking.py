"""Makes a case smaller, one edit of its syntax tree at a time, for as long as it shows the same symptom."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from fuzz.judging import Judge
from fuzz.running import Request
from fuzz.targets import Target

# A list or a node, a key in it, and what to put there.
Edit = tuple[Any, Any, Any]

_PYTHON_ERROR = re.compile(r"(Type|Name|UnboundLocal|Attribute)Error")  # an edit may make nonsense
_SETTINGS = ("GROUP", "FASTMATH", "FLOAT32", "UNCHECKED", "SCHEDULE", "TUNED", "SPLIT", "BIG_LAUNCH", "PLAIN")
_PATIENCE = 3  # an edit may make a loop endless


def shrink(source: str, target: Target, attempts: int = 400, kind: type[Judge] = Judge) -> str:
    judge, debug, target = kind(), Target("debug", "debug"), replace(target)
    try:
        symptom = judge.verdict(source, target).symptom
        judge.oracle.patience = judge.reference.patience = debug.patience = _PATIENCE

        def still_fails(candidate: str) -> bool:
            expected = judge.expected(candidate)
            if any(_PYTHON_ERROR.match(result.fault) for result in expected.results.values()):
                return False
            if judge.verdict(candidate, target).symptom != symptom:
                return False
            # An edit may also make a race, or a read of what was never written.
            watched = debug.run(Request(candidate)).results
            return all(bool(result.fault) == bool(expected.results[n].fault) for n, result in watched.items())

        return reduce(source, still_fails, attempts)
    finally:
        for each in (judge, debug, target):
            each.close()


def reduce(source: str, still_fails: Callable[[str], bool], attempts: int) -> str:
    best, tried = ast.unparse(ast.parse(source)), set()
    while True:
        before = best
        for edits in (_of_launches, _of_statements, _of_expressions):
            number = 0
            while len(tried) < attempts and (candidate := _edited(best, edits, number)) is not None:
                is_new = candidate and len(candidate) <= len(best) and candidate != best and candidate not in tried
                if is_new:
                    tried.add(candidate)
                if is_new and still_fails(candidate):
                    best = candidate
                else:
                    number += 1
        if best == before:
            return best + "\n"


def _edited(source: str, edits: Callable[[ast.Module], Iterator[Edit]], number: int) -> str | None:
    """The source after that edit: "" if it is no longer Python, and None if there are not so many edits."""
    tree = ast.parse(source)
    for count, (holder, key, value) in enumerate(edits(tree)):
        if count == number:
            holder.__setitem__(key, value) if isinstance(holder, list) else setattr(holder, key, value)
            while _drop_unused(tree):
                pass
            text = ast.unparse(ast.fix_missing_locations(tree))
            try:
                compile(text, "case.py", "exec")
            except SyntaxError:
                return ""
            return text
    return None


def _functions(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _code(tree: ast.Module) -> Iterator[ast.AST]:
    """The nodes of the kernel and its helpers, the outermost first."""
    for node in reversed(tree.body):
        if _defined(node).startswith(("kernel", "helper")):
            yield from ast.walk(node)


def _defined(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
            return name
        case ast.Import([alias]) | ast.ImportFrom(_, [alias]):
            return alias.asname or alias.name
    return ""


def _drop_unused(tree: ast.Module) -> bool:
    kernel, arguments = _functions(tree)["kernel"], _functions(tree)["arguments"]
    sizes = len(tree.body), len(arguments.body)
    used = {node.id for node in ast.walk(kernel) if isinstance(node, ast.Name)}
    kernel.args.args = [parameter for parameter in kernel.args.args if parameter.arg in used]
    used |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    used |= {"", "kernel", "arguments", "LAUNCHES", *_SETTINGS, "NEEDS_IEEE"}
    for holder in (tree, arguments):
        holder.body = [node for node in holder.body if _defined(node) in used]
    return sizes != (len(tree.body), len(arguments.body))


def _of_launches(tree: ast.Module) -> Iterator[Edit]:
    for place, node in enumerate(tree.body):
        if _defined(node) in _SETTINGS:
            yield tree.body, slice(place, place + 1), []
        match node:
            case ast.Assign([ast.Name("LAUNCHES")], ast.List([first, second]) as launches):
                yield from ((launches, "elts", [only]) for only in (second, first))
    for node in ast.walk(_functions(tree)["arguments"]):
        if isinstance(node, ast.Call) and len(node.args) == 5:
            yield from ((node.args, place, ast.Constant(plain)) for place, plain in ((3, "dense"), (2, "small")))


def _of_statements(tree: ast.Module) -> Iterator[Edit]:
    for node in _code(tree):
        for body in (getattr(node, field, None) for field in ("orelse", "body")):
            for place, statement in reversed(list(enumerate(body if isinstance(body, list) else []))):
                here = slice(place, place + 1)
                yield body, here, []
                if isinstance(statement, ast.If | ast.For | ast.While):
                    yield body, here, statement.body
                    yield body, here, statement.orelse


def _of_expressions(tree: ast.Module) -> Iterator[Edit]:
    for node in _code(tree):
        for field, value in ast.iter_fields(node):
            places = (
                [(value, *pair) for pair in enumerate(value)] if isinstance(value, list) else [(node, field, value)]
            )
            for holder, key, part in places:
                if field != "func" and isinstance(part, ast.expr) and type(getattr(part, "ctx", None)) is not ast.Store:
                    yield from ((holder, key, simpler) for simpler in _simpler(part, field))


def _simpler(node: ast.expr, field: str) -> list[ast.expr]:
    if isinstance(node, ast.Name | ast.Constant | ast.Slice | ast.keyword) or ast.unparse(node).startswith("mc.global"):
        return []
    if isinstance(node, ast.Tuple) or (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)):
        return []
    parts = (
        node.args
        if isinstance(node, ast.Call)
        else []
        if isinstance(node, ast.Subscript)
        else ast.iter_child_nodes(node)
    )
    return [ast.Constant(1), *(part for part in parts if isinstance(part, ast.expr)), ast.Name("j", ast.Load())]
