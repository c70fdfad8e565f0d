"""Translates calls: of helpers, of the maths library, of manycore's own functions, and of NumPy's on vectors."""

import ast
import functools
import inspect
import math

import numpy as np

import manycore as mc
from benchmarks.yardstick.translation import preludes
from benchmarks.yardstick.translation.expressions import ExpressionTranslator
from benchmarks.yardstick.translation.values import (
    CValue,
    CView,
    Untranslatable,
    is_float,
    leaves,
    mapped,
    promote,
    renamed,
    whole,
)

_C_NAMES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "power": "pow", "round": "rint"}
_MATHS = {
    "acos", "asin", "atan", "atan2", "cbrt", "ceil", "copysign", "cos", "cosh", "erf", "erfc", "exp", "exp2", "expm1",
    "fabs", "floor", "fma", "fmod", "hypot", "lgamma", "log", "log10", "log1p", "log2", "pow", "rint", "rsqrt", "sin",
    "sinh", "sqrt", "tan", "tanh", "trunc",
}  # fmt: skip
_IDS = {"local_id": "get_local_id", "group_id": "get_group_id", "num_groups": "get_num_groups"}
_CUDA_IDS = {"local_id": "threadIdx", "group_id": "blockIdx", "num_groups": "gridDim"}
_COLLECTIVES = {
    "group_sum": "reduce_add", "group_min": "reduce_min", "group_max": "reduce_max", "group_any": "any",
    "group_all": "all", "group_scan": "scan_inclusive_add", "group_broadcast": "broadcast",
}  # fmt: skip
_UPDATES = {"add": "{0} += {1}", "and": "{0} &= {1}", "or": "{0} |= {1}", "xor": "{0} ^= {1}"}
_FOLDS = {"sum": ast.Add(), "prod": ast.Mult(), "any": ast.BitOr(), "all": ast.BitAnd()}
_MAKERS = {"zeros": np.zeros, "empty": np.zeros, "ones": np.ones, "full": np.full, "eye": np.eye, "identity": np.eye}
_LAYOUTS = {"stack", "concatenate", "transpose", "reshape", "ravel", "flatten", "diagonal", "roll", "copy"}


class CallTranslator(ExpressionTranslator):
    def Call(self, node):
        arguments, keywords = list(node.args), {keyword.arg: keyword.value for keyword in node.keywords}
        if isinstance(node.func, ast.Attribute) and not self.is_constant(node.func) and node.func.attr != "type":
            return self.library(node.func.attr, [node.func.value, *arguments], keywords)
        function = self.constant(node.func)
        name = function.__name__
        if function is getattr(mc, name, None):
            return self.manycore(name, arguments)
        if isinstance(function, type):
            return self.convert(self.value(arguments[0]), name)
        if inspect.isfunction(function) and not function.__module__.startswith("numpy"):
            return self.helper(function, arguments, keywords)
        result = self.library(name, arguments, keywords)
        rounds = name in ("floor", "ceil", "trunc", "round") and getattr(np, name) is not function
        return self.convert(result, "int") if rounds else result

    def convert(self, thing, type):
        return self.each(lambda value: self.combine([value], str, type), thing)

    def helper(self, function, arguments, keywords):
        given = inspect.signature(function).bind(*arguments, **keywords)
        given.apply_defaults()
        values = [
            self.passable(self.value(each), each) if isinstance(each, ast.AST) else self.literal(each)
            for each in given.arguments.values()
        ]
        name, body = self.unit.helper(function, values)
        passed = leaves(values)
        for ours, theirs in zip(passed, leaves(body.parameters), strict=True):
            if getattr(theirs, "written", False):
                self.note_store(ours, varying=True)
        if body.result is None or isinstance(body.result, CValue):
            call = f"{name}({', '.join(leaf.text for leaf in passed)})"
            return CValue(call, body.result.type, body.result.varying) if body.result else CValue(call, "void")
        self.temporaries += 1
        result = renamed(body.result, f"t{self.temporaries}")
        self.lines += [f"{self.unit.spell(leaf.type, leaf.varying)} {leaf.text};" for leaf in leaves(result)]
        texts = [*(leaf.text for leaf in passed), *(f"&{leaf.text}" for leaf in leaves(result))]
        self.lines.append(f"{name}({', '.join(texts)});")
        return result

    def passable(self, thing, node):
        if isinstance(thing, tuple):
            return tuple(self.passable(part, (node, n)) for n, part in enumerate(thing))
        return thing if isinstance(thing, CValue) else self.in_memory(thing, node)

    # Python's and NumPy's functions

    def library(self, name, arguments, keywords):
        if name in _MAKERS or name in ("array", "asarray", "astype") or name.endswith("_like"):
            return self.make(name, arguments, keywords)
        if name in _LAYOUTS:
            vector, rest = self.each(lambda value: value, self.value(arguments[0])), map(self.constant, arguments[1:])
            function = getattr(np.ndarray, name, None) or getattr(np, name)
            return function(vector, *rest, **{key: self.constant(value) for key, value in keywords.items()})
        values = [self.value(each) for each in arguments]
        if name == "len":
            return self.shape(values[0])[0]
        if name in (*_FOLDS, "mean") or (name in ("min", "max") and len(values) == 1):
            return self.fold(name, *values, **{key: self.constant(value) for key, value in keywords.items()})
        if keywords:
            raise Untranslatable(f"the subset has no {name} with keywords")
        if method := getattr(self, f"vector_{name}", None):
            return method(*map(self.elements, values))
        return self.each(functools.partial(self.scalar, name), *values)

    def scalar(self, name, *values):
        if name in ("min", "max", "minimum", "maximum"):
            return functools.reduce(lambda *pair: self.combine(pair, f"{name[:3]}({{}}, {{}})".format), values)
        if name == "clip":
            return self.scalar("min", self.scalar("max", *values[:2]), values[2])
        if name == "where":
            return self.choose(*values)
        if name == "bit_count":
            return self.combine(values, f"((INDEX){self.unit.function('popcount')}({{}}))".format, result="int")
        if name in ("abs", "absolute") and not is_float(values[0].type):
            return self.combine(values, f"(({self.unit.spell(values[0].type)})abs({{}}))".format)
        called = "fabs" if name in ("abs", "absolute") else _C_NAMES.get(name, name)
        if called not in _MATHS:
            raise Untranslatable(f"the subset has no {name}")
        real = promote("float", *(value.type for value in values))
        return self.combine(values, lambda *parts: f"{self.unit.function(called)}({', '.join(parts)})", real)

    def make(self, name, arguments, keywords):
        place = {"full": 2, "full_like": 2, "eye": 3}.get(name, 1)
        dtype = keywords.get("dtype", arguments[place] if len(arguments) > place else None)
        type = dtype and np.dtype(self.constant(dtype)).name
        if name in _MAKERS:
            shape, type = self.constant(arguments[0]), type or "float64"
        else:
            source = self.elements(self.value(arguments[0]))
            shape = np.shape(source)
            type = type or promote(*(value.type for value in np.ravel(source)))
            if not name.endswith("_like"):
                return self.convert(source, type)
        if name.startswith("full"):
            return np.full(shape, self.hold(self.convert(self.value(arguments[1]), type)), object)
        numbers = _MAKERS[name.removesuffix("_like")](shape)
        return mapped(lambda number: self.literal(np.dtype(type).type(number)), numbers)

    def fold(self, name, vector, axis=None):
        vector = self.elements(vector)
        parts = vector.ravel() if axis is None else np.moveaxis(vector, axis, 0)
        if name in ("min", "max"):
            return functools.reduce(functools.partial(self.each, functools.partial(self.scalar, name)), parts)
        total = functools.reduce(functools.partial(self.operate, _FOLDS.get(name, ast.Add())), parts)
        return self.operate(ast.Div(), total, whole(len(parts))) if name == "mean" else total

    def vector_dot(self, a, b):
        return self.product(a, b)

    vector_matmul = vector_dot

    def vector_norm(self, a):
        return self.scalar("sqrt", self.product(a.ravel(), a.ravel()))

    def vector_outer(self, a, b):
        return self.operate(ast.Mult(), a[:, None], b)

    def vector_trace(self, a):
        return self.fold("sum", a.diagonal())

    def vector_cross(self, a, b):
        ahead, behind = [1, 2, 0], [2, 0, 1]
        products = self.operate(ast.Mult(), a[ahead], b[behind]), self.operate(ast.Mult(), a[behind], b[ahead])
        return self.operate(ast.Sub(), *products)

    def cofactor(self, a, row, column):
        minor = self.vector_det(np.delete(np.delete(a, row, 0), column, 1))
        return self.hold(self.operate(ast.Sub(), whole(0), minor) if (row + column) % 2 else minor)

    def vector_det(self, a):
        if len(a) == 1:
            return a[0, 0]
        return self.product(a[0], np.array([self.cofactor(a, 0, column) for column in range(len(a))]))

    def vector_inv(self, a):
        adjugate = np.array([[self.cofactor(a, row, column) for row in range(len(a))] for column in range(len(a))])
        return self.operate(ast.Div(), adjugate, self.product(a[0], adjugate[:, 0]))

    def vector_solve(self, a, b):
        return self.product(self.vector_inv(a), b)

    # manycore's functions

    def manycore(self, name, arguments):
        if name in ("global_id", "grid_size"):
            if not self.is_kernel:
                raise Untranslatable(f"only the kernel may call mc.{name}: pass its value to the helper")
            return (self.unit.ids if name == "global_id" else self.unit.extents)[self.constant(arguments[0])]
        if name.startswith("atomic_"):
            return self.atomic(name.removeprefix("atomic_"), *arguments)
        if name not in ("barrier", "group_size", *_IDS, *_COLLECTIVES):
            return self.library(name, arguments, {})
        if not self.unit.group:
            raise Untranslatable(f"mc.{name} needs a launch with a group")
        cuda = self.unit.language == "cuda"
        if name == "barrier":
            return CValue("__syncthreads()" if cuda else "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)", "void")
        if name in _COLLECTIVES:
            return self.collective(name, *map(self.value, arguments))
        axis = self.constant(arguments[0])
        if name == "group_size":
            return whole(self.unit.group[axis])
        native = len(self.unit.grid) - 1 - axis
        text = f"{_CUDA_IDS[name]}.{'xyz'[native]}" if cuda else f"{_IDS[name]}({native})"
        return CValue(f"((INDEX){text})", "int", True)

    def collective(self, name, operand, source=()):
        if self.unit.language == "cuda":
            items = math.prod(self.unit.group)
            self.unit.definitions["collectives"] = f"#define ITEMS {items}\n{preludes.CUDA_COLLECTIVES}"
        ids = [f", (unsigned long){each.text}" for each in (source[::-1] if isinstance(source, tuple) else [source])]

        def call(value):
            type = "int32" if name in ("group_any", "group_all") else promote(value.type, "int")
            return self.combine([value], f"work_group_{_COLLECTIVES[name]}({{}}{''.join(ids)})".format, type)

        result = self.each(call, operand)
        return self.hold(result) if isinstance(result, CValue) else result  # once, however often its text is used

    def atomic(self, kind, array, index, operand):
        if kind not in (*_UPDATES, "min", "max"):
            raise Untranslatable(f"the subset has no mc.atomic_{kind}")
        view = self.value(array)
        view.memory.written = True
        place, operand = self.pick(view, self.indices(view, index), spread=True), self.value(operand)
        if isinstance(place, CView):
            operand = self.each(lambda value: value, operand)
            place = self.places(place.with_extents(np.shape(operand)), spread=True)
        updates = mapped(functools.partial(self.update, kind), place, operand)
        return CValue(" ".join(np.ravel(updates)), "statement")

    def update(self, kind, place, operand):
        # C and ISPC run on one thread here, so they get plain updates: what a copy for each thread would cost.
        spell, operand = self.unit.spell, self.cast(operand, place.type)
        update = _UPDATES.get(kind, f"{{0}} = {kind}({{0}}, {{1}})").format
        if self.unit.language == "c":
            return f"{update(place.text, operand)};"
        if self.unit.language == "ispc":
            pointer = f"uniform {spell(place.type)} *"
            held = f"{pointer} varying p = &{place.text}; {spell(place.type, True)} u = {operand};"
            one = f"{pointer} uniform q = ({pointer} uniform)extract((int64)p, k); {update('*q', 'extract(u, k)')};"
            return f"{{ {held} foreach_active (k) {{ {one} }} }}"
        if self.unit.language == "cuda":
            return self.cuda_update(kind, place, operand, update("next.number", "v"))
        name = {("float32", "add"): "add_float"}.get((place.type, kind), f"{kind}_{place.type}")
        if place.type in ("int32", "uint32"):
            name = f"atomic_{kind}"
        elif name != "add_float":
            bits, step = "long" if place.type.endswith("64") else "int", update("next.number", "v")
            self.unit.definitions[name] = preludes.ATOMIC.format(
                name=name, type=spell(place.type), bits=bits, update=step
            )
        return f"{name}(&{place.text}, {operand});"

    def cuda_update(self, kind, place, operand, step):
        name, type = f"atomic{kind.title()}", self.unit.spell(place.type)
        if is_float(place.type) and kind != "add":
            name, bits = f"{kind}_{place.type}", "long long" if place.type == "float64" else "int"
            self.unit.definitions[name] = preludes.CUDA_ATOMIC.format(name=name, type=type, bits=bits, update=step)
        elif place.type.endswith("int64"):
            type = f"{type} long" if kind in ("min", "max") else "unsigned long long"
        return f"{name}(({type} *)&{place.text}, ({type}){operand});"
