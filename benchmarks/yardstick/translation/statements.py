"""Translates a function's statements, again and again until its variables' types and uniformity settle."""

import ast
import inspect
import math
import textwrap

import numpy as np

from benchmarks.yardstick.translation.calls import CallTranslator
from benchmarks.yardstick.translation.values import (
    CMemory,
    CValue,
    CView,
    Untranslatable,
    annotated,
    leaves,
    mapped,
    minus,
    plus,
    promote,
    renamed,
    whole,
)


class FunctionTranslator(CallTranslator):
    def __init__(self, unit, function, values, is_kernel=False):
        super().__init__(unit, function)
        self.is_kernel, self.name = is_kernel, function.__name__
        self.tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        ast.increment_lineno(self.tree, function.__code__.co_firstlineno - 1)
        self.parameters = [renamed(value, f"a{n}") for n, value in enumerate(values)]
        annotations, names = inspect.get_annotations(function, eval_str=True), inspect.signature(function).parameters
        self.arguments = {
            name: annotated(value, annotations.get(name)) for name, value in zip(names, self.parameters, strict=True)
        }
        numbers = {name: value for name, value in self.arguments.items() if isinstance(value, CValue)}
        self.variables = {name: renamed(value, f"v_{name}") for name, value in numbers.items()}
        self.arrays = {}  # the function's own: each name's view
        self.viewed = {}  # for a name that is bound to views: their memory, or None once it needs copies
        self.fixed = {}  # for a field of such a view: its number, or None once it has had two
        self.unnamed = {}  # a number for each expression whose vector needs an array
        self.result, self.divergent, self.text, previous = None, set(), None, ""
        while self.text != previous:
            previous, self.text = self.text, self.draft(numbers)

    def draft(self, numbers):
        self.regions, self.loops, self.temporaries = [], [], 0
        self.bound = {name: value for name, value in self.arguments.items() if name not in numbers}
        assigned = [part for part in ast.walk(self.tree) if isinstance(part, ast.Assign)]
        rebound = {getattr(part, "id", None) for each in assigned for part in _targets(each.targets)}
        with self.captured() as start:
            for name in sorted(rebound & set(self.bound)):
                self.bind(name, self.kept(self.bound[name]))
        code = self.block(self.tree.body)
        spell, declared = self.unit.spell, []
        for view in self.arrays.values():
            memory, size = view.memory, math.prod(extent.fixed for extent in view.shape)
            shared = ("__shared__ " if self.unit.language == "cuda" else "local ") * (memory.space == "local")
            declared.append(f"{shared}{spell(memory.type, memory.varying)} {memory.text}[{size}];")
        for name, variable in self.variables.items():
            initial = f" = {numbers[name].text}" if name in numbers else ""
            declared.append(f"{spell(variable.type, variable.varying)} {variable.text}{initial};")
        return "\n".join([*declared, *start, code, f"// {len(self.divergent)}\n"])

    def definition(self, name, leading=()):
        """The C function. A result that is not a number comes back through pointers."""
        spell, ispc = self.unit.spell, self.unit.language == "ispc"
        parameters = [self.unit.parameter(leaf) for leaf in leaves([*leading, *self.parameters])]
        result = spell(self.result.type, self.result.varying) if isinstance(self.result, CValue) else "void"
        if self.result is not None and result == "void":
            parameters += [f"{spell(v.type, v.varying)} * {'uniform ' * ispc}{v.text}" for v in leaves(self.result)]
        always = {"ispc": "", "cuda": "__device__"}.get(self.unit.language, "__attribute__((always_inline))")
        return f"static inline {always} {result} {name}({', '.join(parameters)}) {{\n{self.text}}}\n"

    def block(self, statements):
        with self.captured() as lines:
            for statement in statements:
                lines += self.mark(statement)
                try:
                    lines.append(self.translate(statement))
                except Exception as error:
                    if hasattr(error, "__notes__"):
                        raise
                    failure = Untranslatable(error if isinstance(error, Untranslatable) else repr(error))
                    failure.add_note(f"in {self.name}: {ast.unparse(statement).splitlines()[0]}")
                    raise failure from error
        return "\n".join(lines)

    def mark(self, node):
        """A comment like those of manycore's own CUDA, by which the two kernels' machine code is matched."""
        return [f"// line {node.lineno}"] if self.unit.language == "cuda" else []

    # Stores

    def escapes(self, name):
        """Whether the name is used outside the innermost region of varying control flow."""

        def count(node):
            return sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))

        name = name.partition("___")[0]
        return bool(self.regions) and (name in self.arguments or count(self.regions[-1]) < count(self.tree))

    def note_store(self, memory, varying):
        memory.written = True
        memory.varying |= varying and memory.space == "private"

    def kept(self, thing):
        """The thing as it is now, whatever is stored next."""
        if isinstance(thing, tuple):
            return tuple(map(self.kept, thing))
        if isinstance(thing, CView) and not thing.memory.named:
            return thing.with_fields(lambda _, field: self.hold(field) if field.fixed is None else field)
        return mapped(self.hold, self.elements(thing))

    def places(self, view, spread):
        shape = np.shape(self.elements(view))
        return np.array([self.pick(view, [*map(whole, i)], spread) for i in np.ndindex(shape)]).reshape(shape)

    def write(self, view, indices, thing, masked):
        """Stores a value or a vector. With `masked`, not all program instances do."""
        if not isinstance(thing, CValue):
            if isinstance(thing, CView):
                thing = thing.with_extents([extent.fixed for extent in self.pick(view, indices).shape])
            thing = mapped(self.hold, self.elements(thing))
        varying = masked or any(leaf.varying for leaf in leaves(thing))
        self.note_store(view.memory, varying or any(leaf.varying for leaf in leaves([*indices, *view.fields])))
        place = self.pick(view, indices, varying)
        if isinstance(place, CView):
            place = self.places(place.with_extents(np.shape(thing)), varying)
        stores = mapped(lambda to, value: f"{to.text} = {self.cast(value, to.type)};", place, thing)
        self.lines += np.ravel(stores).tolist()

    def store(self, target, thing, counter=False):
        if isinstance(target, ast.Subscript):
            view = self.value(target.value)
            self.write(view, self.indices(view, target.slice), thing, bool(self.regions))
        elif isinstance(target, ast.Tuple):
            if isinstance(thing, CView):
                thing = [self.kept(self.pick(thing, [whole(n)])) for n in range(len(target.elts))]
            for part, value in zip(target.elts, thing, strict=True):
                self.store(part, value, counter)
        else:
            self.bind(target.id, thing, counter)

    def bind(self, name, thing, counter=False):
        if isinstance(thing, CValue):
            if thing.type in ("void", "statement"):
                raise Untranslatable("that call has no value here")
            self.bound.pop(name, None)
            variable = self.variables.setdefault(name, CValue(f"v_{name}", thing.type))
            variable.type = promote(variable.type, thing.type)
            variable.varying |= thing.varying or (not counter and self.escapes(name))
            self.lines.append(f"{variable.text} = {thing.text};")
            return variable
        if isinstance(thing, tuple):
            self.bound[name] = tuple(self.bind(f"{name}___{n}", part, counter) for n, part in enumerate(thing))
        elif isinstance(thing, CView) and self.viewed.setdefault(name, thing.memory.text) == thing.memory.text:
            self.bound[name] = thing.strided().with_fields(lambda n, f: self.field(f"{name}___f{n}", f, counter))
        else:
            self.bound[name] = self.copy(name, thing)
        return self.bound[name]

    def field(self, name, value, counter):
        if value.fixed is not None and self.fixed.setdefault(name, value.fixed) == value.fixed:
            return value
        self.fixed[name] = None
        return self.bind(name, value, counter)

    def copy(self, name, thing):
        """Keeps a vector in an array of the function's own, since it may be indexed at run time."""
        if isinstance(thing, CView) and not thing.strides and thing.memory.text.startswith("m_"):
            raise Untranslatable(f"`{name}` is bound to two arrays in turn")
        self.viewed[name] = None
        if isinstance(thing, CView) and name in self.arrays:
            thing = thing.with_extents([extent.fixed for extent in self.arrays[name].shape])
        vector = self.elements(thing)
        type = promote(*(value.type for value in vector.flat))
        memory = CMemory(f"m_{name}", type, "private", named=True)
        view = self.arrays.setdefault(name, CView(memory, tuple(map(whole, vector.shape))))
        view.memory.type = promote(view.memory.type, type)
        self.write(view, [], vector, self.escapes(name))
        return view

    def in_memory(self, thing, node):
        """A view of the thing, which `node` made."""
        if isinstance(thing, CView):
            return thing
        return self.copy(f"___{self.unnamed.setdefault(node, len(self.unnamed))}", thing)

    def allocate(self, name, shape, dtype, shared):
        if shared and not self.is_kernel:
            raise Untranslatable("only the kernel may call mc.shared: pass the array to the helper")
        shape = np.atleast_1d(shape).tolist()
        memory = CMemory(f"m_{name}", np.dtype(dtype).name, "local" if shared else "private", varying=True)
        self.bound[name] = self.arrays[name] = CView(memory, tuple(map(whole, shape)))
        clear = f"for ({self.unit.spell('int32', False)} z = 0; z < {math.prod(shape)}; z++) m_{name}[z] = 0;"
        return "" if shared else clear

    def Assign(self, node, annotation=None):
        source = node.value
        if isinstance(source, ast.Call) and ast.unparse(source.func) in ("mc.local", "mc.shared"):
            shape, dtype = map(self.constant, [*source.args, *(keyword.value for keyword in source.keywords)])
            return self.allocate(node.targets[0].id, shape, dtype, shared=source.func.attr == "shared")
        with self.captured() as lines:
            thing = self.kept(annotated(self.value(source), annotation))
            for target in node.targets:
                self.store(target, thing)
        return " ".join(["{", *lines, "}"])

    def AnnAssign(self, node):
        return self.Assign(ast.Assign([node.target], node.value), self.constant(node.annotation))

    def AugAssign(self, node):
        old, operand = self.value(node.target), self.value(node.value)
        if isinstance(old, CView):
            sizes = [extent.fixed for extent in self.shape(operand)]
            old = old.with_extents(sizes)
            operand = operand.with_extents([e.fixed for e in old.shape]) if isinstance(operand, CView) else operand
        new = self.binary(node.op, old, operand, node.value)
        with self.captured() as lines:
            if isinstance(old, CView):
                self.write(old, [], new, bool(self.regions))
            else:
                self.store(node.target, new)
        return " ".join(lines)

    # Control

    def within(self, node, varying, statements):
        self.regions += [node] * varying
        text = self.block(statements)
        del self.regions[len(self.regions) - varying :]
        return text

    def If(self, node):
        test = self.value(node.test)
        yes, no = (self.within(node, test.varying, side) for side in (node.body, node.orelse))
        return f"if ({test.text}) {{\n{yes}\n}}" + f" else {{\n{no}\n}}" * bool(node.orelse)

    def loop(self, node, varying):
        if node.orelse:
            raise Untranslatable("the subset has no `else` on a loop")
        varying = varying or node in self.divergent
        self.loops.append((node, len(self.regions) + varying))
        body = self.within(node, varying, node.body)
        self.loops.pop()
        return body

    def While(self, node):
        test, lines = self.lazily(node.test)
        body = self.loop(node, test.varying)
        if lines:
            return f"while (true) {{\n{' '.join(lines)} if (!{test.text}) break;\n{body}\n}}"
        return f"while ({test.text}) {{\n{body}\n}}"

    def bounds(self, node):
        values = [self.value(each) for each in node.args]
        return ([whole(0)] * (len(values) == 1) + values + [whole(1)])[:3]

    def walk(self, node):
        """How many items an iterable has, and a function from a counter to the item."""
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else None
        if name == "range" and len(node.args) < 3:
            start, stop, _ = self.bounds(node)
            start = self.hold(self.as_index(start))
            return minus(self.as_index(stop), start), lambda k: plus(start, k)
        if name == "enumerate" and len(node.args) == 1 and not node.keywords:
            count, item = self.walk(node.args[0])
            return count, lambda k: (k, item(k))
        if name == "reversed":
            count, item = self.walk(node.args[0])
            last = self.hold(minus(count, whole(1)))
            return count, lambda k: item(minus(last, k))
        if name == "zip":
            counts, items = zip(*map(self.walk, node.args), strict=True)
            return self.scalar("min", *counts), lambda k: tuple(item(k) for item in items)
        view = self.in_memory(self.kept(self.walkable(node)), node)
        return view.shape[0], lambda k: self.pick(view, [k])

    def For(self, node):
        if isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) == "range":
            (start, stop, step), item = self.bounds(node.iter), lambda k: k
        else:
            (stop, item), start, step = self.walk(node.iter), whole(0), whole(1)
        with self.captured() as lines:
            stop = self.hold(CValue(self.cast(stop, "int"), "int", stop.varying))
            counter = self.hold(CValue(self.cast(start, "int"), "int", start.varying or step.varying))
        with self.captured() as bind:
            self.store(node.target, item(counter), counter=True)
        test = f"{counter.text} {'>' if step.text.startswith('(-') else '<'} {stop.text}"
        head = f"{lines[0]} for ({lines[1]} {test}; {counter.text} += {step.text})"
        return f"{{ {head} {{\n{' '.join(bind)}\n{self.loop(node, counter.varying or stop.varying)}\n}} }}"

    def leave(self, word):
        loop, depth = self.loops[-1]
        if len(self.regions) > depth:
            self.divergent.add(loop)
        return f"{word};"

    def Break(self, node):
        return self.leave("break")

    def Continue(self, node):
        return self.leave("continue")

    def returned(self, thing):
        return tuple(map(self.returned, thing)) if isinstance(thing, tuple) else self.elements(thing)

    def Return(self, node):
        if node.value is None:
            return "return;"
        thing = self.returned(self.value(node.value))
        if self.result is None:
            self.result = renamed(thing, "r")
        pairs = list(zip(leaves(self.result), leaves(thing), strict=True))
        for result, value in pairs:
            result.type = promote(result.type, value.type)
            result.varying |= value.varying or bool(self.regions)
        if isinstance(thing, CValue):
            return f"return {thing.text};"
        stores = [
            f"*{result.text} = ({self.unit.spell(result.type, result.varying)})({v.text});" for result, v in pairs
        ]
        return " ".join([*stores, "return;"])

    def Pass(self, node):
        return ""

    Assert = Pass

    def Expr(self, node):
        result = None if isinstance(node.value, ast.Constant) else self.value(node.value)
        return result.text + ";" * (result.type != "statement") if isinstance(result, CValue) else ""


def _targets(nodes):
    for node in nodes:
        yield from _targets(node.elts) if isinstance(node, ast.Tuple) else [node]
