"""A translated file: the kernel, its helpers for each combination of argument types, and the loops over the grid."""

import inspect
import math

import numpy as np

from benchmarks.yardstick.translation import preludes
from benchmarks.yardstick.translation.statements import FunctionTranslator
from benchmarks.yardstick.translation.values import (
    CMemory,
    CValue,
    CView,
    Untranslatable,
    annotated,
    is_float,
    leaves,
    promote,
    type_of,
    whole,
)

_C_INTEGERS = {"8": "char", "16": "short", "32": "int", "64": "long"}


class Unit:
    """`source` defines `run`, which takes what `flat` yields. The macros INDEX, HINT and WIDTH choose its variant."""

    def __init__(self, language, kernel, args, grid, group):
        self.language, self.args, self.grid, self.group = language, args, grid, group
        self.helpers, self.definitions = {}, {}
        self.real = "float64" if any(getattr(a, "dtype", None) == np.float64 for a in args) else "float32"
        annotations = inspect.get_annotations(kernel, eval_str=True)
        self.values = [
            annotated(self._argument(f"a{n}", arg), annotations.get(name))
            for n, (name, arg) in enumerate(zip(inspect.signature(kernel).parameters, args, strict=True))
        ]
        self.ids = [CValue(f"id{axis}", "int", axis == len(grid) - 1) for axis in range(len(grid))]
        self.extents = [CValue(f"n{axis}") for axis in range(len(grid))]
        entry = getattr(self, f"_{language}")(FunctionTranslator(self, kernel, self.values, is_kernel=True))
        helpers = "\n".join(text for _, _, text in self.helpers.values())
        self.source = preludes.ALWAYS[language] + "".join(self.definitions.values()) + helpers + entry

    def _argument(self, name, arg):
        if isinstance(arg, np.ndarray) and arg.dtype.kind in "iuf" and arg.dtype != np.float16:
            return CView(CMemory(name, arg.dtype.name), tuple(CValue(f"{name}_{axis}") for axis in range(arg.ndim)))
        if isinstance(arg, int | float | np.integer | np.float32) and not isinstance(arg, bool):
            return CValue(name, type_of(arg))
        raise Untranslatable(f"argument {name[1:]} is not an integer, a float32, a float64 or an array of these")

    def flat(self, pointer):
        yield from map(np.int32, self.grid)
        for arg, value in zip(self.args, self.values, strict=True):
            if isinstance(value, CView):
                yield pointer(arg)
                yield from (np.int32(n) for n, extent in zip(arg.shape, value.shape, strict=True) if not extent.fixed)
            else:
                yield np.dtype({"float": self.real, "int": "int32"}.get(value.type, value.type)).type(arg)

    # Declarations

    def spell(self, type, varying=None):
        type = {"float": self.real}.get(type, type)
        if type in ("bool", "int") or is_float(type):
            word = {"float32": "float", "float64": "double", "int": "INDEX"}.get(type, type)
        elif self.language == "ispc":
            word = type.replace("uint", "unsigned int")
        else:
            word = ("unsigned " if type[0] == "u" else "signed ") + _C_INTEGERS[type.lstrip("uint")]
        return word if self.language != "ispc" or varying is None else f"{'varying' if varying else 'uniform'} {word}"

    def literal(self, number):
        type = type_of(number)
        if not is_float(type):
            wide = "" if abs(int(number)) < 2**31 else "u" if 0 < number < 2**32 else "ull" if number > 0 else "ll"
            text = f"({int(number)}{wide.replace('ll', 'l') if self.language == 'opencl' else wide})"
            return CValue(text if type == "int" else f"(({self.spell(type)}){text})", type)
        double = {"float": self.real}.get(type, type) == "float64"
        largest = 1e308 if double else 3e38  # fast maths has no infinity
        text = f"{max(min(float(number), largest), -largest):.17e}"
        text = f"{text}f" if not double else text.replace("e", "d") if self.language == "ispc" else text
        return CValue(f"({text})", type)

    def table(self, constant):
        """A view of a global array, or of a constant tuple that is indexed at run time."""
        numbers = constant if isinstance(constant, np.ndarray) else np.array(constant, object)
        values = [self.literal(number) for number in numbers.flat]
        type, contents = promote(*(value.type for value in values)), ", ".join(value.text for value in values)
        key = (type, contents)
        name = f"table{[*self.definitions, key].index(key)}"
        storage = {"opencl": "constant", "cuda": "static __device__ const"}.get(self.language, "static const")
        self.definitions[key] = f"{storage} {self.spell(type, False)} {name}[{len(values)}] = {{{contents}}};\n"
        return CView(CMemory(name, type, "constant"), tuple(map(whole, numbers.shape)))

    def function(self, name):
        """The name of a function of the maths library, which is defined if the language lacks it."""
        if macro := preludes.MACROS[self.language].get(name):
            self.definitions[name] = f"#define {name}{macro}\n"
        return name

    def parameter(self, leaf):
        if isinstance(leaf, CValue):
            given = leaf.type == "int" and leaf.text[0] == "a"
            return f"{self.spell('int32' if given else leaf.type, leaf.varying)} {leaf.text}"
        if self.language == "ispc":
            return f"{'const ' * (leaf.space == 'constant')}{self.spell(leaf.type, leaf.varying)} * uniform {leaf.text}"
        if self.language == "cuda":  # a restricted pointer's accesses may move across a barrier
            restrict = "" if self.group and (leaf.written or leaf.space == "local") else "__restrict__ "
            return f"{'const ' * (leaf.space == 'constant')}{self.spell(leaf.type)} *{restrict}{leaf.text}"
        return f"{leaf.space if self.language == 'opencl' else ''} {self.spell(leaf.type)} *restrict {leaf.text}"

    def helper(self, function, values):
        """The name and the body of a helper's version for these arguments."""
        key = (function, _kind(values))
        if key not in self.helpers:
            body = FunctionTranslator(self, function, values)
            name = f"{function.__name__}_{len(self.helpers)}"
            self.helpers[key] = name, body, body.definition(name)
        return self.helpers[key][:2]

    # Entry points

    def _signature(self, values=None):
        extents = [f"{self.spell('int32', False)} {extent.text}" for extent in self.extents]
        return ", ".join([*extents, *map(self.parameter, leaves(values or self.values))])

    def _loops(self, innermost):
        counter = self.spell("int", False)
        outer = "".join(f"for ({counter} id{a} = 0; id{a} < n{a}; id{a}++)\n" for a in range(len(self.grid) - 1))
        passed = ", ".join(leaf.text for leaf in leaves([*self.ids, *self.extents, *self.values]))
        loops = outer + innermost.replace("@", str(len(self.grid) - 1))
        return f"void run({self._signature()}) {{\n{loops} {{ item({passed}); }}\n}}\n"

    def _c(self, body):
        item = body.definition("item", [*self.ids, *self.extents])
        return item + self._loops("HINT for (int id@ = 0; id@ < n@; id@++)")

    def _ispc(self, body):
        item = body.definition("item", [*self.ids, *self.extents])
        return f"{item}export {self._loops('foreach (id@ = 0 ... n@)')}"

    def _opencl(self, body):
        size = ", ".join(map(str, (*self.group[::-1], 1, 1)[:3]))
        required = f"__attribute__((reqd_work_group_size({size})))" if self.group else ""
        rank = len(self.grid)
        start = "".join(f"INDEX id{axis} = get_global_id({rank - 1 - axis});\n" for axis in range(rank))
        return f"kernel WIDTH {required} void run({self._signature()}) {{\n{start}{body.text}}}\n"

    def _cuda(self, body):
        bounds = f"__launch_bounds__({math.prod(self.group)})" if self.group else ""
        start = ""
        for axis, letter in enumerate("zyx"[-len(self.grid) :]):
            start += f"INDEX id{axis} = blockIdx.{letter} * blockDim.{letter} + threadIdx.{letter};\n"
            start += "" if self.group else f"if (id{axis} >= n{axis}) return;\n"
        return f'extern "C" __global__ void {bounds} run({self._signature(body.parameters)}) {{\n{start}{body.text}}}\n'


def _kind(thing):
    """All that a helper's translation depends on."""
    if isinstance(thing, CValue):
        return thing.type, thing.varying
    if isinstance(thing, CView):
        memory = thing.memory
        return (
            memory.type,
            memory.space,
            memory.varying,
            len(thing.shape),
            *((f.fixed, f.varying) for f in thing.fields),
        )
    return tuple(map(_kind, thing))
