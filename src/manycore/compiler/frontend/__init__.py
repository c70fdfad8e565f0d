"""Python function -> typed IR.

The function's syntax tree is run on symbolic values, and what must wait for the launch is emitted. Each folder imports
only those before it: source, prelude, types, core, arrays, builtins, syntax, passes.
"""

from manycore.compiler.frontend.entry import find_merge_types, translate, translate_function

__all__ = ["find_merge_types", "translate", "translate_function"]
