"""The affine access analysis, on parsed IR. The last access of each program is the one that is asked about."""

import pytest

from manycore.compiler import ir
from manycore.compiler.analysis.affine import SYMBOLIC, Pattern, affine_form, along_axis, along_loop
from manycore.compiler.analysis.divergence import analyse_divergence
from manycore.compiler.analysis.uses import backward_slice, defined_in
from manycore.compiler.ir.parser import parse

# %1 is the column, %2 the row, %3 a length and %4 the loop's counter.
PROGRAM = """
program of 7 words, rank 2
buffer0: global int64, unit 8, word 4, ndim 1
@0 block
  %1: int64 = global_id [2]
  %2: int64 = global_id [1]
  %3: int64 = argument [5]
  @9 loop () from (), %4: int64 below %3
{}
    exit @9
  exit @0
"""


class Accesses:
    """Takes lines that are separated by semicolons. One without a type defines an int64."""

    def __init__(self, lines):
        lines = [line if ":" in line else line.replace(" =", ": int64 =") for line in lines.split("; ")]
        lines.append(f"store [buffer0] {lines[-1].partition(':')[0]}, int64(0)")
        program = parse(PROGRAM.format("\n".join(f"    {line}" for line in lines)))
        ir.verify(program)
        self.loop = program.body.body.nodes[-1]
        self.offsets = [op.operands[0] for op in self.loop.body.nodes if op.code in ("load", "store")]
        self.offset, self.divergence = self.offsets[-1], analyse_divergence(program.body)

    def along_loop(self, **options):
        return along_loop(self.offset, self.loop, defined_in(self.loop), **options)

    def coefficients(self):
        by_row = along_axis(self.offset, 1, lambda value: self.divergence[value].by_row)
        return by_row, along_axis(self.offset, 2, self.divergence.varies), self.along_loop()


@pytest.mark.parametrize(
    ("lines", "row", "column", "counter"),
    [
        ("%10 = add %1, %4", 0, 1, 1),
        ("%10 = mul %2, %3; %11 = add %10, %1", SYMBOLIC, 1, 0),
        ("%10 = mul %1, %3; %11 = add %10, %2", 1, SYMBOLIC, 0),
        ("%10 = mul %4, int64(4096); %11 = shl %1, int64(2); %12 = sub %10, %11", 0, -4, 4096),
        ("%10 = add %1, %4; %11 = neg %10; %12 = add %11, %1", 0, 0, -1),
        ("%10 = mul %4, %4; %11 = add %10, %1", 0, 1, None),
        ("%10 = load [buffer0] %1; %11 = add %10, %2", 1, None, None),
        ("%10 = add %1, %4; %11: int32 = cast %10", 0, 1, 1),
        ("%10 = add %1, %4; %11: int8 = cast %10; %12 = cast %11", 0, None, None),
        ("%10 = add %1, %4; %11 = index %10, %3", 0, None, None),
    ],
)
def test_coefficients(lines, row, column, counter):
    assert Accesses(lines).coefficients() == (row, column, counter)


def test_an_index_that_may_be_negative_has_a_coefficient_only_as_a_guess():
    assert Accesses("%10 = mul %4, int64(600); %11 = index %10, %3").along_loop(assumes_no_wrap=True) == 600


def test_a_load_that_cancels_out_is_still_no_affine_step():
    assert Accesses("%10 = load [buffer0] %4; %11 = add %4, %10; %12 = sub %11, %10").along_loop() is None


@pytest.mark.parametrize(
    ("lines", "pattern"),
    [
        ("%10 = add %3, %4", Pattern(0)),
        ("%10 = mul %1, int64(3); %11 = sub %2, %10", Pattern(-3, by_row=True)),
        ("%10 = add %1, int64(2); %11 = sub %10, %1", Pattern(0)),
        ("%10 = mul %1, %3", Pattern(None)),
        ("%10 = mul %1, int64(1000)", Pattern(None)),
        ("%10 = min %1, %3", Pattern(1, guess_age=1)),
        ("%10 = index %1, %3; %11 = add %10, %4", Pattern(1, guess_age=2)),
        ("%10 = and %1, int64(255)", Pattern(1, guess_age=1)),
        ("%10 = shr %1, int64(8)", Pattern(0, guess_age=1)),
        ("%10 = and %1, int64(3)", Pattern(None)),
        ("%10: int32 = cast %1; %11 = cast %10", Pattern(1, guess_age=1)),
        ("%10: int16 = cast %1; %11 = cast %10", Pattern(None)),
    ],
)
def test_strides_from_lane_to_lane(lines, pattern):
    accesses = Accesses(lines)
    assert accesses.divergence[accesses.offset] == pattern


def test_interleaved_accesses_share_a_base():
    accesses = Accesses(
        "%10 = mul %1, int64(4); %11 = load [buffer0] %10; %12 = add %1, int64(1); %13 = shl %12, int64(2); "
        "%14 = load [buffer0] %13; %15 = add %13, %4"
    )
    first, second, other = map(affine_form, accesses.offsets)
    assert first.base == second.base != other.base
    assert (first.constant, second.constant) == (0, 4)


def test_the_slice_of_an_offset_leaves_out_other_work():
    accesses = Accesses("%10 = mul %1, %3; %11 = load [buffer0] %10; %12 = add %10, %4")
    assert [op.code for op in backward_slice(accesses.offset, accesses.loop.body.nodes)] == ["mul", "add"]
