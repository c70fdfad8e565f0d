"""Translates operators and indexing. What an expression needs done first is emitted before its statement."""

import ast
import functools
from collections import Counter
from contextlib import contextmanager

import numpy as np

from benchmarks.yardstick.translation.values import (
    CValue,
    CView,
    Untranslatable,
    is_float,
    mapped,
    minus,
    plus,
    promote,
    times,
    whole,
)

_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "/", ast.Mod: "%", ast.LShift: "<<",
    ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">",
    ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=", ast.And: "&&", ast.Or: "||", ast.USub: "-", ast.UAdd: "+",
    ast.Invert: "~", ast.Not: "!",
}  # fmt: skip


class ExpressionTranslator:
    def __init__(self, unit, function):
        self.unit, self.globals = unit, function.__globals__
        self.variables = {}  # the names of numbers
        self.bound = {}  # the names of views and tuples
        self.lines, self.temporaries = [], 0

    def translate(self, node):
        if not hasattr(self, type(node).__name__):
            raise Untranslatable(f"the subset has no {type(node).__name__}")
        return getattr(self, type(node).__name__)(node)

    def value(self, node):
        return self.literal(self.constant(node)) if self.is_constant(node) else self.translate(node)

    def constant(self, node):
        """What Python makes of it. Of an array, only the dtype can be asked."""
        arrays = {name: view.memory.type for name, view in self.bound.items() if isinstance(view, CView)}
        arrays = {name: np.empty(0, type) for name, type in arrays.items()}
        return eval(compile(ast.Expression(node), "", "eval"), self.globals, arrays)

    def is_constant(self, node, calls=False):
        parts = list(ast.walk(node))
        local = any(part.id in self.variables or part.id in self.bound for part in parts if isinstance(part, ast.Name))
        return not local and (calls or not any(isinstance(part, ast.Call) for part in parts))

    def literal(self, constant):
        if isinstance(constant, tuple | list):
            return tuple(map(self.literal, constant))
        return self.unit.table(constant) if isinstance(constant, np.ndarray) else self.unit.literal(constant)

    def cast(self, value, type):
        return value.text if value.type == type != "int" else f"(({self.unit.spell(type)})({value.text}))"

    def combine(self, values, spell, type=None, result=None):
        type = type or promote(*(value.type for value in values))
        text = spell(*(self.cast(value, type) for value in values))
        return CValue(text, result or type, any(value.varying for value in values))

    @contextmanager
    def captured(self):
        outer, self.lines = self.lines, []
        try:
            yield self.lines
        finally:
            self.lines = outer

    def hold(self, value):
        """A temporary that keeps the value."""
        self.temporaries += 1
        held = CValue(f"t{self.temporaries}", value.type, value.varying)
        self.lines.append(f"{self.unit.spell(value.type, value.varying)} {held.text} = {value.text};")
        return held

    # Vectors

    def elements(self, thing):
        """A value as it is, and anything else as a vector."""
        if isinstance(thing, CView):
            shape = [extent.fixed for extent in thing.shape]
            if None in shape:
                raise Untranslatable("work on a whole array needs a constant shape")
            places = [self.pick(thing, [*map(whole, index)]) for index in np.ndindex(*shape)]
            return np.array(places, object).reshape(shape)
        return np.array([*map(self.elements, thing)], object) if isinstance(thing, tuple) else thing

    def each(self, function, *operands):
        """Applies a function of values to values, or to the elements of vectors."""
        if all(isinstance(operand, CValue) for operand in operands):
            return function(*operands)
        operands = [self.hold(each) if isinstance(each, CValue) else self.elements(each) for each in operands]
        return mapped(lambda *values: self.hold(function(*values)), *operands)

    def operate(self, operator, left, right):
        return self.each(functools.partial(self.arithmetic, operator), left, right)

    def product(self, left, right):
        left, right = self.elements(left), self.elements(right)
        columns = np.moveaxis(left[:, None, :] if left.ndim == right.ndim == 2 else left, -1, 0)
        terms = [self.operate(ast.Mult(), column, row) for column, row in zip(columns, right, strict=True)]
        return functools.reduce(functools.partial(self.operate, ast.Add()), terms)

    # Operators

    def arithmetic(self, operator, left, right):
        type = promote(left.type, right.type, "float" if isinstance(operator, ast.Div | ast.Pow) else "bool")
        if type == "bool" and not isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor):
            type = "int"
        if isinstance(operator, ast.Pow):
            return self.combine([left, right], "pow({}, {})".format, type)
        if is_float(type) and isinstance(operator, ast.Mod | ast.FloorDiv):
            spelling = "fmod({}, {})" if isinstance(operator, ast.Mod) else "floor({} / {})"
            return self.combine([left, right], spelling.format)
        narrow = f"({self.unit.spell(type)})" * (type[-1] in "86")
        return self.combine([left, right], f"({narrow}({{}} {_OPERATORS[operator.__class__]} {{}}))".format, type)

    def BinOp(self, node):
        left, right = self.value(node.left), self.value(node.right)
        return self.binary(node.op, left, right, node.right)

    def binary(self, operator, left, right, right_node):
        if isinstance(operator, ast.MatMult):
            return self.product(left, right)
        if isinstance(operator, ast.Pow) and self.is_constant(right_node) and self.constant(right_node) in range(1, 9):
            count = int(self.constant(right_node))

            def power(base):
                type = promote(base.type, right.type)
                return self.combine([base], lambda text: f"({' * '.join([text] * count)})", type)

            return self.each(power, left)
        return self.operate(operator, left, right)

    def UnaryOp(self, node):
        def apply(operand):
            type = "bool" if isinstance(node.op, ast.Not) else operand.type
            sign = "!" if type == "bool" and isinstance(node.op, ast.Invert) else _OPERATORS[node.op.__class__]
            return CValue(f"({sign}{operand.text})", type, operand.varying)

        return self.each(apply, self.value(node.operand))

    def Compare(self, node):
        operands = [self.value(each) for each in (node.left, *node.comparators)]
        if not all(type(operator) in _OPERATORS for operator in node.ops):
            raise Untranslatable("the subset has no `in` or `is`")
        spellings = [f"({{}} {_OPERATORS[operator.__class__]} {{}})".format for operator in node.ops]

        def compare(*values):
            tests = [self.combine(values[n : n + 2], spell, result="bool") for n, spell in enumerate(spellings)]
            return self.combine(tests, lambda *parts: f"({' && '.join(parts)})")

        return self.each(compare, *operands)

    def choose(self, test, yes, no):
        chosen = self.combine([yes, no], f"({test.text} ? {{}} : {{}})".format)
        chosen.varying |= test.varying
        return chosen

    def lazily(self, node):
        """The node's value or vector, and the lines that must run first."""
        with self.captured() as lines:
            return self.elements(self.value(node)), lines

    def branch(self, test, *sides):
        """A choice between two results of `lazily`, of which only the chosen one is worked out."""
        (yes, before_yes), (no, before_no) = sides
        if isinstance(yes, CValue) and not before_yes and not before_no:
            return self.choose(test, yes, no)

        def declare(*values):
            varying = test.varying or any(value.varying for value in values)
            return self.hold(CValue("0", promote(*(value.type for value in values)), varying))

        result = mapped(declare, yes, no)
        texts = []
        for side, lines in sides:
            stores = mapped(lambda place, value: f"{place.text} = {value.text};", result, side)
            texts.append(" ".join([*lines, *np.ravel(stores)]))
        self.lines.append(f"if ({test.text}) {{ {texts[0]} }} else {{ {texts[1]} }}")
        return result

    def IfExp(self, node):
        if isinstance(node.body, ast.Tuple) and isinstance(node.orelse, ast.Tuple):  # items keep their own types
            pairs = zip(node.body.elts, node.orelse.elts, strict=True)
            return tuple(self.IfExp(ast.IfExp(node.test, yes, no)) for yes, no in pairs)
        return self.branch(self.value(node.test), self.lazily(node.body), self.lazily(node.orelse))

    def BoolOp(self, node):
        parts = [(self.value(node.values[0]), []), *map(self.lazily, node.values[1:])]
        if not any(lines for _, lines in parts):
            joined = f" {_OPERATORS[node.op.__class__]} ".join
            return self.combine([value for value, _ in parts], lambda *texts: f"({joined(texts)})", "bool")
        result, either = parts[0][0], isinstance(node.op, ast.Or)
        decided = self.literal(either), []
        for part in parts[1:]:
            result = self.branch(result, *((decided, part) if either else (part, decided)))
        return result

    # Names and indexing

    def Name(self, node):
        return self.bound[node.id] if node.id in self.bound else self.variables[node.id]

    def Tuple(self, node):
        return tuple(map(self.value, node.elts))

    List = Tuple

    def Attribute(self, node):
        if self.is_constant(node, calls=True):  # np.iinfo(np.int32).max
            return self.literal(self.constant(node))
        array = self.value(node.value)
        if node.attr == "T" and isinstance(array, CView):
            view = array.strided()
            return CView(view.memory, view.shape[::-1], view.strides[::-1], view.offset)
        if node.attr == "T":
            return array.T
        if node.attr == "shape":
            return self.shape(array)
        if node.attr == "size":
            return CValue(f"({' * '.join(extent.text for extent in self.shape(array))})", "int", _varies(array))
        raise Untranslatable(f"the subset has no .{node.attr}")

    def shape(self, array):
        return array.shape if isinstance(array, CView) else tuple(map(whole, np.shape(self.elements(array))))

    def pick(self, view, indices, spread=False):
        """The element or the view at the indices, which are values, or pairs of a start and a length.

        With `spread`, ISPC's program instances each get an address, so that each can store.
        """
        ranges = [index for index in indices if isinstance(index, tuple)]
        if ranges or len(indices) < len(view.shape) or view.strides:
            view = view.strided()
            offset, kept = view.offset, []
            for axis, (extent, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
                index = indices[axis] if axis < len(indices) else (whole(0), extent)
                start = index[0] if isinstance(index, tuple) else index
                offset = plus(offset, times(self.as_index(start), stride)) if start.fixed != 0 else offset
                kept += [(index[1], stride)] if isinstance(index, tuple) else []
            if kept:
                return CView(view.memory, *zip(*kept, strict=True), offset)
            text, varying = offset.text, offset.varying
        else:
            text, varying = self.cast(indices[0], "int"), any(index.varying for index in indices)
            for extent, index in zip(view.shape[1:], indices[1:], strict=True):
                text = f"({text} * {extent.text} + {self.cast(index, 'int')})"
        memory = view.memory
        if spread and not varying and not memory.varying and self.unit.language == "ispc":
            text = f"(varying int){text}"
        return CValue(f"{memory.text}[{text}]", memory.type, varying or memory.varying)

    def as_index(self, value):
        return value if value.fixed is not None else CValue(self.cast(value, "int"), "int", value.varying)

    def position(self, node, extent):
        if self.is_constant(node) and self.constant(node) < 0:
            return minus(extent, whole(-self.constant(node)))
        return self.value(node)

    def index(self, node, extent):
        if not isinstance(node, ast.Slice):
            return self.position(node, extent)
        if node.step:
            raise Untranslatable("the subset has no slices with a step")
        start = self.as_index(self.position(node.lower, extent)) if node.lower else whole(0)
        stop = self.as_index(self.position(node.upper, extent)) if node.upper else extent
        length = self.terms(node.upper, extent)
        length.subtract(self.terms(node.lower, extent) if node.lower else {})
        constant = not any(factor for term, factor in length.items() if term != 1)
        return start, whole(length[1]) if constant else minus(stop, start)

    def terms(self, node, extent):
        """A slice's bound as factors for its terms, of which 1 is the constant one. None is the axis's end."""
        if node is None:
            return Counter({1: extent.fixed} if extent.fixed else {"end": 1})
        terms = self.linear(node)
        if self.is_constant(node) and terms[1] < 0:
            terms.update(self.terms(None, extent))
        return terms

    def linear(self, node):
        if self.is_constant(node):
            return Counter({1: int(self.constant(node))})
        if isinstance(node, ast.BinOp):
            left, right = self.linear(node.left), self.linear(node.right)
            if isinstance(node.op, ast.Add | ast.Sub):
                (left.update if isinstance(node.op, ast.Add) else left.subtract)(right)
                return left
            for scale, other in ((left, right), (right, left)):
                if isinstance(node.op, ast.Mult) and set(scale) == {1}:
                    return Counter({term: factor * scale[1] for term, factor in other.items()})
        return Counter({ast.dump(node): 1})

    def indices(self, view, node):
        nodes = getattr(node, "elts", [node])
        return [self.index(each, extent) for each, extent in zip(nodes, view.shape, strict=False)]

    def Subscript(self, node):
        array = self.walkable(node.value)
        if not isinstance(array, CView) and self.is_constant(node.slice):
            return eval(ast.unparse(ast.Subscript(ast.Name("_"), node.slice)), self.globals, {"_": array})
        view = self.in_memory(array, node)
        return self.pick(view, self.indices(view, node.slice))

    def walkable(self, node):
        return self.unit.table(self.constant(node)) if self.is_constant(node) else self.value(node)


def _varies(array):
    return isinstance(array, CView) and any(extent.varying for extent in array.shape)
