import pytest

from manycore.compiler import ir
from manycore.compiler.analysis.invariance import PER_ITEM, grid_depths
from manycore.compiler.ir.parser import parse

TEXT = """\
program of 12 words, rank 2
buffer0: global int64, unit 8, word 4, ndim 1, dense
buffer1: global int64, unit 8, word 7, ndim 1, dense
@1 block
  %2: int64 = argument [10]
  %3: int64 = global_id [1]
  %4: int64 = global_id [2]
  %5: bool = lt %3, %2
  %6: bool = lt %4, %2
{}
  %20: int64 = load [buffer0] %2
  @24 loop (%21: int64) from (%3), %22: int64 below %2 -> %23: int64
    %25: int64 = mul %2, %2
    %26: int64 = add %21, %25
    exit @24 %26
  store [buffer1] %23, %20
  exit @1
"""


@pytest.mark.parametrize(
    ("before", "is_disjoint", "load", "loop"),
    [
        ("  %7: bool = not %5", False, 0, 2),
        ("  speculate %5", False, 2, 2),
        ("  speculate %6", False, 3, 3),
        ("  store [buffer1] %4, %4", False, 3, 2),
        ("  store [buffer1] %4, %4", True, 0, 2),
        ("  store [buffer0] %4, %4", True, 3, 2),
        ("  @7 if %5\n    exit @1\n  else\n    exit @7", False, 3, 3),
    ],
)
def test_work_leaves_the_grid_as_far_as_what_precedes_it_allows(before, is_disjoint, load, loop):
    body = parse(TEXT.format(before)).body
    depths = grid_depths(body, is_disjoint)
    assert [depths.get(node, PER_ITEM) for node in body.body.nodes[-3:]] == [load, loop, PER_ITEM]
    [product] = (op for op in ir.operations(body) if op.code == "mul")
    assert depths.get(product) == (0 if loop == PER_ITEM else None)
