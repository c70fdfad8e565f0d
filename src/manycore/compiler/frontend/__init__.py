"""Python function -> typed IR.

The function's syntax tree is run on `terms`, which stand for its values, and what must wait for the launch is emitted.

| Modules | Job |
|---|---|
| source, liveness | Find the tree of the live function, and see where its variables matter |
| statements, assignment, loops, expressions, inlining | Walk the tree |
| control, joins | Branches, and the meeting of paths |
| kinds, conversions, arithmetic, comparisons | Numbers |
| indexing, memory, iteration, attributes, text | Arrays, tuples and strings |
| subclasses | Numbers of subclasses, such as the members of an IntEnum |
| operators | What an operator means for each sort of operand |
| vectors, shapes, records | Whole arrays of constant shape, and structured arrays |
| copies, aliases, registers, lifetimes | Keep small arrays in plain values, across branches and loops |
| library | The functions that a kernel may call |
| prelude | Operations of several steps, written in the kernel language |
| races, twins | Faults for the data races that the code shows |
| outside | Arguments, globals and closure values |
| assembly, uniformity, narrow_sums, without_float64 | Work on finished IR |
"""

from manycore.compiler.frontend.entry import translate, translate_function

__all__ = ["translate", "translate_function"]
