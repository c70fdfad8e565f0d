"""The divergence analysis, on parsed IR. Each `print` of a program names a value that is asked about."""

import textwrap

import pytest

from manycore.compiler import ir
from manycore.compiler.analysis import divergence
from manycore.compiler.analysis.affine import VARYING
from manycore.compiler.analysis.divergence import Scope, analyse_divergence
from manycore.compiler.ir.parser import parse

# %1 and %3 differ within a group, and %2 and %4 don't.
HEAD = """
program of 10 words, rank 2, group (1, 1, 64)
buffer0: global int64, unit 8, word 4, ndim 1
buffer1: global int64, unit 8, word 7, ndim 1
buffer2: local int64, unit 8, 4 long
@0 block
  %1: int64 = global_id [2]
  %2: int64 = argument [5]
  %3: bool = lt %1, %2
  %4: bool = lt %2, int64(9)
"""
SCOPES = {
    "gang": lambda program: divergence.GANG,
    "group": divergence.group_scope,
    "serial group": divergence.serial_group_scope,
    "function": lambda program: divergence.function_scope(6),
    "next group": lambda program: Scope({("global_id", 2): VARYING}, lambda _: False, True, is_masked=False),
}


def analysed(text, scope):
    program = parse(HEAD + textwrap.indent(textwrap.dedent(text), "  ") + "\n  exit @0")
    ir.verify(program)
    return program, analyse_divergence(program.body, SCOPES[scope](program))


def varying(text, scope):
    program, found = analysed(text, scope)
    return [found.varies(op.operands[0]) for op in ir.operations(program.body) if op.code == "print"]


def reached_by_all(text):
    program, found = analysed(text, "group")
    return [not found.waiting[op] for op in ir.operations(program.body) if op.code == "barrier"]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("gang", [False, False, False, False, True]),
        ("group", [False, False, True, False, True]),
        ("serial group", [False, True, True, False, True]),
        ("function", [True, False, False, False, True]),
        ("next group", [False, False, False, True, True]),
    ],
)
def test_the_scope_says_where_differences_start(scope, expected):
    text = """
        print [site0] %2
        %10: int64 = local_id [1]
        print [site0] %10
        %11: int64 = load [buffer0] int64(0)
        print [site0] %11
        %12: int64 = group_sum %1
        print [site0] %12
        %13: int64 = atomic_add [buffer0] int64(0), int64(1)
        print [site0] %13
    """
    assert varying(text, scope) == expected


@pytest.mark.parametrize(
    ("condition", "scope", "expected"),
    [("%4", "gang", [False, False]), ("%3", "gang", [True, True]), ("%3", "group", [True, False])],
)
def test_a_value_that_every_branch_brings_varies_only_under_masks(condition, scope, expected):
    text = f"""
        @1 if {condition} -> %10: int64, %11: int64
          exit @1 int64(1), %2
        else
          exit @1 int64(2), %2
        print [site0] %10
        print [site0] %11
    """
    assert varying(text, scope) == expected


@pytest.mark.parametrize("scope", ["gang", "group"])
def test_items_that_leave_a_loop_in_different_iterations_differ_after_it(scope):
    text = """
        @1 block -> %10: int64
          @2 loop (%11: int64) from (int64(0))
            print [site0] %11
            %12: bool = lt %1, %11
            @3 if %12
              exit @1 %11
            else
              exit @3
            %13: int64 = add %11, int64(1)
            exit @2 %13
        print [site0] %10
    """
    assert varying(text, scope) == [False, True]


def test_a_difference_goes_round_a_loop_until_nothing_changes():
    text = """
        @1 loop (%10: int64, %11: int64, %12: int64) from (%2, %2, %2), %13: int64 below %2 -> %14: int64, %15: int64, %16: int64
          exit @1 %11, %1, %13
        print [site0] %14
        print [site0] %16
    """  # noqa: E501
    assert varying(text, "gang") == [True, False]


@pytest.mark.parametrize(("condition", "expected"), [("%4", False), ("%3", True)])
def test_a_local_array_differs_once_only_some_items_write_it(condition, expected):
    text = f"""
        clear [buffer2]
        @1 if {condition}
          store [buffer2] int64(0), %2
          exit @1
        else
          exit @1
        %10: int64 = load [buffer2] int64(0)
        print [site0] %10
    """
    assert varying(text, "next group") == [expected]


def test_items_that_leave_early_wait_until_the_end_of_their_block():
    text = """
        @1 block
          barrier
          @2 if %3
            exit @1
          else
            exit @2
          barrier
          exit @1
        barrier
    """
    assert reached_by_all(text) == [True, False, True]
    program, found = analysed(text, "gang")
    block = program.body.body.nodes[-2]
    assert found.masked == {block: block.body.nodes[1], block.body.nodes[1]: block.body.nodes[1]}


@pytest.mark.parametrize(("target", "expected"), [("@2", [True, True]), ("@0", [False, False])])
def test_items_that_leave_a_loop_miss_the_start_of_the_next_iteration(target, expected):
    text = f"""
        @1 loop () from (), %10: int64 below %2
          barrier
          @2 if %3
            exit {target}
          else
            exit @2
          exit @1
        barrier
    """
    assert reached_by_all(text) == expected
