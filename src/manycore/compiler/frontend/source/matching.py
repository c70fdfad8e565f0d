"""Rewrites `match` as a chain of `if`, for the compiler and the debug device alike.

The tests name the built-in functions that they need by constants, since the user may have rebound the names.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator
from typing import TypeVar

_N = TypeVar("_N", bound=ast.AST)
# What must all be true, in this order, for a subject to match, and the value of each name that is then captured.
_Conditions = tuple[list[ast.expr], dict[str, ast.expr]]
_SUBJECT = "the subject"  # an inner `match` may reuse it, since the outer one has then made its choice


class _Unsupported(Exception):
    pass


class OtherSequence:
    """Has no instances. It asks `isinstance` to refuse any other sequence, whose items CPython would iterate over."""


def without_match(root: _N) -> _N:
    """A `match` with a mapping pattern, or with positions in a class pattern, stays as it is."""
    if not any(isinstance(node, ast.Match) for node in ast.walk(root)):
        return root
    return ast.fix_missing_locations(_Rewriter().visit(copy.deepcopy(root)))  # type: ignore[no-any-return]


class _Rewriter(ast.NodeTransformer):
    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            try:
                rest = [_as_if(case, rest)]
            except _Unsupported:
                return [node]
        return [ast.copy_location(ast.Assign([ast.Name(_SUBJECT, ast.Store())], node.subject), node.subject), *rest]


def _as_if(case: ast.match_case, rest: list[ast.stmt]) -> ast.If:
    """As in CPython, the captures are set once the whole pattern has matched, and stay set if the guard fails."""
    pattern, body = case.pattern, case.body
    tests, captures = _analysed(pattern, ast.Name(_SUBJECT, ast.Load()))
    for name, value in captures.items():
        target, capture = ast.Name(name, ast.Store()), _capture(pattern, name)
        if case.guard:
            tests.append(_at(capture, ast.Tuple([ast.NamedExpr(target, value)], ast.Load())))
        else:
            body = [_at(capture, ast.Assign([target], value)), *body]
    test = _joined(ast.And(), tests + ([case.guard] if case.guard else []), pattern, case.guard)
    return ast.copy_location(ast.If(test, body, rest), pattern)


def _at(pattern: ast.pattern, node: _N) -> _N:
    return ast.copy_location(copy.deepcopy(node), pattern)


def _capture(pattern: ast.pattern, name: str) -> ast.pattern:
    """The first that sets `name`. The debug device finds a node's types by its place, so each value needs its own."""
    captures = (part for part in ast.walk(pattern) if isinstance(part, ast.MatchAs | ast.MatchStar))
    return min((part for part in captures if part.name == name), key=lambda part: (part.lineno, part.col_offset))


def _joined(operator: ast.boolop, tests: list[ast.expr], start: ast.pattern, end: ast.expr | None = None) -> ast.expr:
    if len(tests) == 1:
        return tests[0]
    joined = ast.copy_location(ast.BoolOp(operator, tests) if tests else ast.Constant(True), start)
    joined.end_lineno, joined.end_col_offset = (end or start).end_lineno, (end or start).end_col_offset
    return joined


def _analysed(pattern: ast.pattern, subject: ast.expr) -> _Conditions:
    match pattern:
        case ast.MatchValue(value):
            return [_at(pattern, ast.Compare(subject, [ast.Eq()], [value]))], {}
        case ast.MatchSingleton(None):
            return [_at(pattern, ast.Compare(subject, [ast.Is()], [ast.Constant(None)]))], {}
        case ast.MatchSingleton(value):
            is_it = subject if value else ast.UnaryOp(ast.Not(), subject)
            return [_at(pattern, _call(isinstance, subject, _constant(bool))), _at(pattern, is_it)], {}
        case ast.MatchAs(inner, name):
            tests, captures = _analysed(inner, subject) if inner else ([], {})
            return tests, captures | ({name: subject} if name else {})
        case ast.MatchStar(name):
            return [], {name: _at(pattern, _call(list, subject))} if name else {}
        case ast.MatchOr(options):
            return _of_any(pattern, options, subject)
        case ast.MatchClass(cls, [], names, inners):
            fields = [ast.Attribute(subject, name, ast.Load()) for name in names]
            return _of_all([_at(pattern, _call(isinstance, subject, cls))], inners, fields)
        case ast.MatchSequence(inners):
            return _of_all(
                [_at(pattern, test) for test in _of_length(inners, subject)], inners, _items(inners, subject)
            )
    raise _Unsupported


def _of_any(whole: ast.pattern, options: list[ast.pattern], subject: ast.expr) -> _Conditions:
    tests: list[ast.expr] = []
    captures: dict[str, ast.expr] = {}
    for option, following in reversed(list(zip(options, [*options[1:], whole], strict=True))):
        own_tests, own = _analysed(option, subject)
        tests.insert(0, test := _joined(ast.And(), own_tests, option))
        chosen = {name: ast.IfExp(test, own[name], later) for name, later in captures.items()}
        captures = {name: _at(_capture(following, name), value) for name, value in chosen.items()} or own
    return [_joined(ast.Or(), tests, whole)], captures


def _of_all(tests: list[ast.expr], patterns: list[ast.pattern], subjects: Iterable[ast.expr]) -> _Conditions:
    captures: dict[str, ast.expr] = {}
    for pattern, subject in zip(patterns, subjects, strict=True):
        own_tests, own = _analysed(pattern, _at(pattern, subject))
        tests, captures = tests + own_tests, captures | own
    return tests, captures


def _of_length(patterns: list[ast.pattern], subject: ast.expr) -> list[ast.expr]:
    stars = sum(isinstance(pattern, ast.MatchStar) for pattern in patterns)
    classes = ast.Tuple([_constant(cls) for cls in (tuple, list, range, OtherSequence)], ast.Load())
    fits = ast.Compare(_call(len, subject), [ast.GtE() if stars else ast.Eq()], [ast.Constant(len(patterns) - stars)])
    return [_call(isinstance, subject, classes), fits]


def _items(patterns: list[ast.pattern], subject: ast.expr) -> Iterator[ast.expr]:
    shift = 0
    for number, pattern in enumerate(patterns):
        index: ast.expr = ast.Constant(number - shift)
        if isinstance(pattern, ast.MatchStar):
            shift = len(patterns)  # the rest count from the end
            index = ast.Slice(index, ast.Constant(number + 1 - shift or None), None)
        yield ast.Subscript(subject, index, ast.Load())


def _call(function: object, *arguments: ast.expr) -> ast.expr:
    return ast.Call(_constant(function), list(arguments), [])


def _constant(function: object) -> ast.expr:
    return ast.Constant(function)  # type: ignore[arg-type]
