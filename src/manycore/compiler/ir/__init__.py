"""The intermediate representation. `nodes` has its structure and `opcodes` its operations."""

# ruff: noqa: F401 (these are its exports)

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.builder import Builder
from manycore.compiler.ir.nodes import (
    ArrayAxis,
    Attribute,
    Block,
    Buffer,
    BufferCopy,
    Callee,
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
    constructs,
    exits,
    in_order_of_results,
    inflows,
    operations,
    reached,
    walk,
)
from manycore.compiler.ir.printer import to_text
from manycore.compiler.ir.sites import MAX_REPORT_VALUES, NOWHERE, Field, Position, Site
from manycore.compiler.ir.types import (
    BF16,
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    LOW_TYPES,
    U8,
    U16,
    U32,
    U64,
    Type,
)
from manycore.compiler.ir.verifier import InvalidProgram, never_ends, verify
