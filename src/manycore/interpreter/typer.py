"""Finds the types in which paths meet.

A kernel promotes a value where paths join, whichever path a work-item takes, so running it is not enough to know its
types. This walks every path once with sample values, and lets CPython and NumPy say what type each operation gives.
Where it can't follow, the type is unknown and nothing is converted.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from manycore.interpreter import overloads, samples, source
from manycore.interpreter.arrays import is_array
from manycore.interpreter.plans import Plan, Rules
from manycore.interpreter.samples import UNKNOWN, Meeting, Sample, Series, concrete, is_constant, sample, type_of
from manycore.lang.subclasses import is_derived

# Each name's value, and the meetings that it has passed since it was assigned. None where the code can't be reached.
Names = dict[str, tuple[Any, frozenset[Meeting]]]

_MAX_DEPTH = 64
_MAX_UNROLLED_INDICES = 64
_MAX_ITEMS = 4096
_MAX_WIDENINGS = 16
_MAX_EXACT_BITS = 4096
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Typer:
    def __init__(self, function: FunctionType, plan: Plan, rules: Rules, depth: int = 0) -> None:
        self.function, self.plan, self.rules, self.depth = function, plan, rules, depth
        self.names: Names | None = {}
        self.breaks: list[Names | None] = []
        self.continues: list[Names | None] = []
        self.returns: list[Any] = []

    def call(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        bound = inspect.signature(self.function, follow_wrapped=False).bind(*arguments, **keywords)
        bound.apply_defaults()
        self.names = {name: (value, frozenset()) for name, value in bound.arguments.items()}
        node = source.definition(self.function)
        if isinstance(node, ast.Lambda):
            return self.value(node.body)
        self.block(node.body)
        return self.join_values(node, self.returns) if self.returns else None

    def join_values(self, node: ast.expr | ast.stmt, values: Sequence[Any]) -> Any:
        meeting = self.plan.meetings[source.place(node), "end"][""]
        meeting.is_read = True
        return meeting.join(values, self.rules.arithmetic)

    def join_names(self, node: ast.stmt, point: str, paths: Sequence[Names | None]) -> Names | None:
        reached = [path for path in paths if path is not None]
        if not reached:
            return None
        joined: Names = {}
        for name, first in reached[0].items():
            if all(path.get(name) is first for path in reached):
                joined[name] = first
            elif all(name in path for path in reached):
                meeting = self.plan.meetings[source.place(node), point][name]
                value = meeting.join([path[name][0] for path in reached], self.rules.arithmetic)
                joined[name] = value, frozenset({meeting}).union(*(path[name][1] for path in reached))
        return joined

    def block(self, statements: Sequence[ast.stmt], start: Names | None = None) -> Names | None:
        if start is not None:
            self.names = dict(start)
        for statement in statements:
            if self.names is None:
                break
            self.statement(statement)
        return self.names

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, value) if value:
                self.assign(target, self.value(value))
            case ast.AugAssign(target, _, value):
                self.assign(target, self.operate(node, self.value(target), self.value(value)))
            case ast.If(test, body, orelse):
                truth, start = self.truth(test), self.names
                bodies = (body, orelse) if truth is None else (body if truth else orelse,)
                self.names = self.join_names(node, "end", [self.block(taken, start) for taken in bodies])
            case ast.While() | ast.For():
                self.loop(node)
            case ast.Break() | ast.Continue():
                (self.breaks if isinstance(node, ast.Break) else self.continues).append(self.names)
                self.names = None
            case ast.Return(value):
                self.returns.append(self.value(value) if value else None)
                self.names = None
            case ast.Assert(test):
                self.truth(test)
            case ast.Raise():
                self.names = None
            case ast.Expr(value):
                self.value(value)

    def assign(self, target: ast.expr, value: Any) -> None:
        assert self.names is not None
        if isinstance(target, ast.Name):
            self.names[target.id] = value, frozenset()
        elif isinstance(target, ast.Tuple | ast.List):
            items = self.items(value) if isinstance(concrete(value), np.void) else self.iterable(value)
            if isinstance(items, Series) or len(items) != len(target.elts):
                items = (items.element if isinstance(items, Series) else UNKNOWN,) * len(target.elts)
            for part, item in zip(target.elts, items, strict=True):
                self.assign(part, item)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN)
        else:
            self.value(target)

    def loop(self, node: ast.While | ast.For) -> None:
        outer = self.breaks, self.continues
        items = self.iterable(self.value(node.iter)) if isinstance(node, ast.For) else None
        self.breaks = []
        if isinstance(node, ast.For) and isinstance(items, tuple):
            for item in items:
                if self.names is not None:
                    self.assign(node.target, item)
                    self.names = self.join_names(node, "head", self.round(node))
        else:
            self.repeat(node, items.element if isinstance(items, Series) else None)
        breaks = self.breaks
        self.breaks, self.continues = outer
        self.names = self.join_names(node, "end", [self.block(node.orelse), *breaks])

    def round(self, node: ast.While | ast.For) -> list[Names | None]:
        """The paths that go on to the next round."""
        self.continues = []
        return [self.block(node.body), *self.continues]

    def repeat(self, node: ast.While | ast.For, element: Any) -> None:
        """Goes round until the types hold still, and leaves the names as they are when the loop runs out."""
        assert self.names is not None
        head = self.names
        if isinstance(node, ast.For):  # its target stays readable afterwards
            self.names = {}
            self.assign(node.target, element)
            head = self.names | head
        assigned = {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and type(part.ctx) is ast.Store}
        head |= {name: (sample(head[name][0]), head[name][1]) for name in assigned & head.keys()}

        # Each name passes the head before the first round too, so reading it in the loop counts for that meeting.
        meetings = self.plan.meetings[source.place(node), "head"]
        head |= {name: (head[name][0], head[name][1] | {meetings[name]}) for name in assigned & head.keys()}

        for _ in range(_MAX_WIDENINGS):
            self.names, self.breaks = dict(head), []
            truth = self.truth(node.test) if isinstance(node, ast.While) else None
            if truth is False:
                return
            finished = None if truth else dict(self.names)
            if isinstance(node, ast.For):
                self.assign(node.target, element)
            before, head = head, self.join_names(node, "head", [head, *self.round(node)]) or head
            if all(type_of(head[name][0]) == type_of(before[name][0]) for name in head):
                break
        for name, (_, passed) in head.items():
            if name in assigned and meetings[name].is_read:
                for meeting in passed:
                    meeting.is_read = True
        self.names = finished and finished | {name: head[name] for name in head if finished[name] is before[name]}

    def iterable(self, value: Any) -> tuple[Any, ...] | Series:
        if isinstance(value, tuple | Series):
            return value
        plain = concrete(value)
        if isinstance(plain, np.ndarray) and plain.ndim:
            return Series(samples.part(value, (0,)))
        return Series(Sample(1) if isinstance(plain, range) else UNKNOWN)

    def items(self, value: Any) -> tuple[Any, ...]:
        """All that a tuple, a small array or a record holds."""
        plain = concrete(value)
        if isinstance(plain, np.ndarray):
            return (samples.part(value, (0,)),) * min(len(plain), _MAX_ITEMS)
        return tuple(map(sample, plain) if type(plain) is np.void else value)  # type: ignore[call-overload]

    def truth(self, node: ast.expr) -> bool | None:
        """Whether a condition holds, if that is known before the kernel runs."""
        if isinstance(node, ast.BoolOp):
            decisive, is_known = isinstance(node.op, ast.Or), True
            for operand in node.values:
                truth = self.truth(operand)
                if truth is decisive:
                    return decisive if is_known else None
                is_known &= truth is not None
            return not decisive if is_known else None
        value = self.value(node)
        return bool(value) if is_constant(value) else None

    def value(self, node: ast.expr) -> Any:
        try:
            return self.evaluate(node)
        except Exception:  # if a work-item gets here, it raises this itself
            return UNKNOWN

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.read(name)
            case ast.NamedExpr(target, value):
                self.assign(target, result := self.value(value))
                return result
            case ast.Tuple(items) | ast.List(items):
                return tuple(self.spread(items))
            case ast.BinOp(left, _, right):
                return self.operate(node, self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                truth = self.truth(operand)
                return Sample(True) if truth is None else not truth
            case ast.UnaryOp(_, operand):
                return self.operate(node, self.value(operand))
            case ast.Compare():
                return self.compare(node)
            case ast.BoolOp():
                return self.choose(node)
            case ast.IfExp(test, body, orelse):
                truth = self.truth(test)
                taken = (body, orelse) if truth is None else (body if truth else orelse,)
                return self.join_values(node, [self.value(part) for part in taken])
            case ast.Attribute(value, name):
                return self.attribute(node, self.value(value), name)
            case ast.Subscript(value, key):
                holder, index = self.value(value), self.value(key)
                return self.subscript(
                    node, holder, sample(np.array(concrete(index))) if type(key) is ast.List else index
                )
            case ast.Slice(lower, upper, step):
                return _apply(slice, *(part and self.value(part) for part in (lower, upper, step)))
            case ast.Call(callee, arguments, keywords):
                function, positional = self.value(callee), self.spread(arguments)
                return self.invoke(node, function, positional, {str(k.arg): self.value(k.value) for k in keywords})
            case ast.JoinedStr(parts):
                self.spread([part.value for part in parts if isinstance(part, ast.FormattedValue)])
        return UNKNOWN

    def read(self, name: str) -> Any:
        assert self.names is not None
        code = self.function.__code__
        if name in self.names:
            value, meetings = self.names[name]
            for meeting in meetings:
                meeting.is_read = True
            return value
        if name in code.co_freevars:
            return _outside((self.function.__closure__ or ())[code.co_freevars.index(name)].cell_contents)
        if name in code.co_varnames:
            return UNKNOWN
        scope = self.function.__globals__ if name in self.function.__globals__ else vars(builtins)
        return _outside(scope[name])

    def spread(self, nodes: Sequence[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            values += self.items(self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]
        return values

    def operate(self, node: ast.BinOp | ast.UnaryOp | ast.AugAssign, *operands: Any) -> Any:
        operation, place = source.OPERATORS[type(node.op)], source.place(node)
        if (own := self.overloaded(node, operation, *operands)) is not NotImplemented:
            self.plan.exact[place] = False
            return own
        is_exact = all(type(operand) is int for operand in operands) and _stays_small(operation, operands[-1])
        self.plan.exact[place] = is_exact and self.plan.exact.get(place, True)
        arrays = self.rules.functions.arrays
        apply: Any = arrays.unary if len(operands) == 1 else arrays.binary
        try:
            has_tuple = any(isinstance(operand, tuple) for operand in operands)
            if is_exact or (has_tuple and not any(isinstance(operand, Sample | np.floating) for operand in operands)):
                return operation(*operands)
            if isinstance(node, ast.AugAssign) and is_array(concrete(operands[0])):
                return operands[0]
            return _apply(lambda *plain: apply(operation, *plain), *operands)
        except Exception:
            return UNKNOWN

    def overloaded(self, node: ast.expr | ast.stmt, operation: Any, *operands: Any) -> Any:
        """What a NamedTuple's own method gives, or `NotImplemented`."""
        if not any(isinstance(operand, tuple) for operand in operands):
            return NotImplemented
        for method, is_reversed in overloads.candidates(operation, concrete(operands), isinstance(node, ast.AugAssign)):
            self.plan.overloaded.add(source.place(node))
            found = self.invoke(node, method, list(operands[:: -1 if is_reversed else 1]), {})
            if found is not NotImplemented:
                return found
        return NotImplemented

    def compare(self, node: ast.Compare) -> Any:
        operands = self.spread([node.left, *node.comparators])
        if len(node.ops) == 1 and type(node.ops[0]) in source.OPERATORS:
            own = self.overloaded(node, source.OPERATORS[type(node.ops[0])], *operands)
            if own is not NotImplemented:
                return own
        results = []
        for op, left, right in zip(node.ops, operands, operands[1:], strict=False):
            comparison = _COMPARISONS[type(op)]
            is_identity = isinstance(op, ast.Is | ast.IsNot) and left is not UNKNOWN and right is not UNKNOWN
            is_identity &= not any(is_derived(concrete(one)) for one in (left, right))  # members compare at run time
            if not is_identity and any(is_array(plain := concrete(one)) and plain.ndim for one in (left, right)):
                comparison = partial(self.rules.functions.arrays.each, comparison)
            results.append(comparison(left, right) if is_identity else _apply(comparison, left, right))
        return all(results) if is_constant(tuple(results)) else sample(results[-1])

    def choose(self, node: ast.BoolOp) -> Any:
        candidates = []
        for operand in node.values:
            value = self.value(operand)
            is_decisive = is_constant(value) and bool(value) is isinstance(node.op, ast.Or)
            if is_decisive or not is_constant(value) or operand is node.values[-1]:
                candidates.append(value)
            if is_decisive:
                break
        return self.join_values(node, candidates)

    def attribute(self, node: ast.expr, holder: Any, name: str) -> Any:
        if getter := source.getter(holder, name):
            return self.invoke(node, getter, [holder], {})
        if not isinstance(holder, Sample):
            return _outside(getattr(holder, name))
        if is_array(array := holder.value):
            if name in ("shape", "size"):
                lengths = tuple(
                    Sample(array.shape[n]) if n in holder.loose else array.shape[n] for n in samples.axes_of(array)
                )
                return lengths if name == "shape" else Sample(1) if holder.loose else array.size
            if name == "T":
                return Sample(array.T, frozenset(-1 - array.ndim - axis for axis in holder.loose))
            if not array.dtype.names and (method := self.rules.functions.arrays.method(array, name)):
                return Sample(method)
        result = getattr(holder.value, name)
        if name in ("dtype", "ndim", "itemsize"):
            return result
        return Sample(result) if callable(result) else sample(result)

    def subscript(self, node: ast.expr, holder: Any, key: Any) -> Any:
        if isinstance(holder, Sample):
            if isinstance(key, str) or isinstance(holder.value, np.void):
                found = sample(holder.value[key])
                added = np.ndim(found.value) - holder.value.ndim
                return Sample(found.value, frozenset(axis - added for axis in holder.loose))
            if is_array(positions := concrete(key)) and positions.ndim:
                return samples.ones(positions.shape + holder.value.shape[1:], holder.value.dtype)
            return samples.part(holder, key if isinstance(key, tuple) else (key,))
        if (
            isinstance(holder, tuple)
            and (own := self.overloaded(node, operator.getitem, holder, key)) is not NotImplemented
        ):
            return own
        if isinstance(key, Sample):
            return sample(self.join_values(node, holder))
        return holder[key]

    def invoke(self, node: ast.expr | ast.stmt, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        inner, first, named = source.unbound(function)
        if inner is not function:
            return self.invoke(node, inner, [*_outside(first), *arguments], named | keywords)
        if source.is_users(function):
            plan = self.plan.callees[source.place(node), function]
            typer = Typer(function, plan, self.rules, self.depth + 1)
            return typer.call(arguments, keywords) if self.depth < _MAX_DEPTH else UNKNOWN
        if getattr(function, "__module__", None) == "manycore.lang.work":
            bound = inspect.signature(function).bind(*arguments, **keywords)
            return self.work(function.__name__, *map(concrete, bound.args))
        if function in (enumerate, zip, reversed):
            return self.iterator(function, arguments)
        if function in (print, breakpoint):
            return None
        if function is tuple and arguments:
            return self.items(arguments[0])
        if function is np.ndindex:
            shape = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple) else tuple(arguments)
            is_unrolled = is_constant(shape) and 0 < math.prod(shape) <= _MAX_UNROLLED_INDICES
            return tuple(np.ndindex(*shape)) if is_unrolled else Series((Sample(1),) * len(shape))
        if function in (abs, len) and (own := self.overloaded(node, function, *arguments)) is not NotImplemented:
            return own
        if function is len and is_array(array := concrete(arguments[0])):
            return Sample(len(array)) if -array.ndim in arguments[0].loose else len(array)
        if function is len and isinstance(arguments[0], tuple):
            return len(arguments[0])
        if function in (isinstance, type) and arguments[0] is not UNKNOWN:
            return function(*map(concrete, arguments))
        if isinstance(function, type) and issubclass(function, tuple):
            return function(*arguments, **keywords)
        plain = {name: concrete(value) for name, value in keywords.items()}
        if isinstance(function, Sample):  # a method of a number or an array
            return sample(self.rules.functions.stand_in(function.value)(*map(concrete, arguments), **plain))
        stand_in = self.rules.functions.stand_in(function)
        return _apply(lambda *operands: stand_in(*operands, **plain), *arguments)

    def iterator(self, function: Any, arguments: list[Any]) -> Any:
        if function is enumerate:
            items = self.iterable(arguments[0])
            if isinstance(items, Series):
                return Series((Sample(1), items.element))
            start = arguments[1] if len(arguments) > 1 else 0
            return tuple((_apply(operator.add, start, number), item) for number, item in enumerate(items))
        sources = [self.iterable(argument) for argument in arguments]
        lengths = [len(items) for items in sources if isinstance(items, tuple)]
        if not lengths:
            elements = tuple(items.element for items in sources if isinstance(items, Series))
            return Series(elements if function is zip else elements[0])
        return tuple(function(*((s.element,) * min(lengths) if isinstance(s, Series) else s for s in sources)))

    def work(self, name: str, *arguments: Any) -> Any:
        """What one of the `mc.` functions gives."""
        if name in ("local", "shared"):
            return samples.ones(np.atleast_1d(arguments[0]).tolist(), arguments[1])
        if name.startswith("atomic_"):
            index = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            return samples.part(Sample(arguments[0]), index)
        if name in ("group_any", "group_all"):
            return Sample(True)
        if name in ("group_sum", "group_scan") and isinstance(arguments[0], bool | np.bool_):
            return sample(arguments[0] + 0)
        if name in ("group_sum", "group_scan", "group_min", "group_max", "group_broadcast"):
            return UNKNOWN if arguments[0] is None else sample(arguments[0])
        if name == "group_size":
            return self.rules.group[arguments[0]]
        return None if name == "barrier" else Sample(1)


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    if any(operand is UNKNOWN for operand in operands):
        return UNKNOWN
    result = function(*map(concrete, operands))
    if is_constant(operands) and not is_array(result):
        return result
    return Sample(result) if isinstance(result, range | slice) else sample(result)


def _stays_small(operation: Callable[..., Any], right: int) -> bool:
    """Whether plain Python can do this to two ints, promptly and without raising."""
    if operation is operator.pow:
        return abs(right) <= _MAX_EXACT_BITS
    if operation in (operator.lshift, operator.rshift):
        return 0 <= right <= _MAX_EXACT_BITS
    return operation is not operator.truediv and (right != 0 or operation not in (operator.floordiv, operator.mod))


def _outside(value: Any) -> Any:
    """A value from outside the kernel is a constant, unless it is an array."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_outside, value))
    if not isinstance(value, type | np.generic) and hasattr(value, "__dlpack__"):
        return samples.ones(value.shape, value.dtype, frozenset(samples.axes_of(value)))
    return value
