"""The intermediate representation. `nodes` has its structure and `opcodes` its operations."""

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.builder import Builder
from manycore.compiler.ir.nodes import (
    Block,
    Buffer,
    Const,
    Construct,
    Exit,
    If,
    Loop,
    Node,
    Op,
    Program,
    Region,
    Value,
    exits,
    operations,
    walk,
)
from manycore.compiler.ir.printer import to_text
from manycore.compiler.ir.sites import MAX_REPORT_VALUES, Field, Position, Site
from manycore.compiler.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Type
from manycore.compiler.ir.verifier import never_ends, verify

__all__ = [
    "BOOL",
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "MAX_REPORT_VALUES",
    "U8",
    "U16",
    "U32",
    "U64",
    "Block",
    "Buffer",
    "Builder",
    "Const",
    "Construct",
    "Exit",
    "Field",
    "If",
    "Loop",
    "Node",
    "Op",
    "Position",
    "Program",
    "Region",
    "Site",
    "Type",
    "Value",
    "exits",
    "never_ends",
    "opcodes",
    "operations",
    "to_text",
    "verify",
    "walk",
]
