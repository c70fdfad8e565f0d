"""The IR's text, and its verifier."""

import re

import pytest

from manycore import conformance
from manycore.compiler import ir
from manycore.compiler.ir.constants import evaluate
from manycore.compiler.ir.parser import ParseError, parse
from manycore.compiler.passes.speculation.specialising import specialise
from manycore.conformance.trial import Rehearsal

HEAD = "program of 7 words, rank 1\nbuffer0: global float32, unit 4, word 4, ndim 1\n@1 block\n"


def program(*lines):
    return parse(HEAD + "".join(f"  {line}\n" for line in lines))


@pytest.mark.parametrize("case", conformance.cases()[::24], ids=lambda case: case.name)
def test_every_stage_parses_back(case):
    rehearsal = Rehearsal()
    case.body(rehearsal)
    for launch in rehearsal.launches[:1]:
        for text in launch.inspect("cpu").stages.values():
            parsed = parse(text)
            ir.verify(parsed)
            assert ir.to_text(parsed) == text


def test_a_specialised_program_keeps_its_words():
    text = ir.to_text(specialise(program("exit @1"), {5: 64}, {6: -1}))
    assert (parse(text).known_words, parse(text).likely_words) == ({5: 64}, {5: 64, 6: -1})


@pytest.mark.parametrize("literal", ["float32(-0.0)", "float32(-inf)", "float32(nan:0000c0ff)", "float32(1.5)"])
def test_literals_keep_their_bits(literal):
    assert literal in ir.to_text(program(f"store [buffer0] int64(0), {literal}", "exit @1"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("%2: int64 = add %9, int64(1)", "line 4: '%9' is not defined"),
        ("%2: int64 = frobnicate int64(1)", "line 4: 'frobnicate' is not defined"),
        ("%2: int65 = neg int64(1)", "line 4: 'int65' is not a valid"),
        ("@2 if bool(True)", "line 5: expected else"),
        ("%2 = neg", "line 4: expected an operation"),
    ],
)
def test_bad_text_names_its_line(line, problem):
    with pytest.raises(ParseError, match=re.escape(problem)):
        program(line, "exit @1")


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        (["%2: int64 = add int64(1), int32(1)"], "add must be `number number -> number`"),
        (["%2: int32 = add int64(1), int64(1)"], "not `int64 int64 -> int32`"),
        (["%2: int64 = sqrt int64(1)"], "sqrt must be"),
        (["%2: int64 = neg int64(1), int64(1)"], "neg must be"),
        (["store [buffer0] int64(0), float64(1.0)"], "store must be `offset element`"),
        (["check bool(True)"], "check needs site"),
        (["%2: float32 = bitcast int64(1)"], "bitcast keeps the size"),
        (["@2 block", "  %3: int64 = global_id [2]", "  exit @2", "%4: int64 = neg %3"], "not visible"),
        (["@2 block -> %3: int64", "  exit @2 int32(1)"], "must fit its target"),
        (["@2 block", "  %3: int64 = global_id [2]"], "needs an exit"),
    ],
)
def test_the_verifier_refuses(lines, problem):
    with pytest.raises(ir.InvalidProgram, match=re.escape(problem)):
        ir.verify(program(*lines, "exit @1"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("%2: int64 = element [buffer0] int64(0)", "element belongs"),
        ("%2: float16 = argument [4]", "float16 belongs"),
        ("%2: bool = eq complex64(1.0 nan:0000c0ff), complex64(0.0 -0.0)", "complex64 belongs"),
        ("%2: int64 = neg int64(1) unbounded", "unbounded neg belongs"),
    ],
)
def test_nothing_high_may_be_left(line, problem):
    parsed = program(line, "exit @1")
    with pytest.raises(ir.InvalidProgram, match=problem):
        ir.verify(parsed)
    parsed.is_high = True
    ir.verify(parsed)
    assert line in ir.to_text(parsed)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("%2: float32 = load [buffer0] int64(0)", "needs an `element`"),
        ("%2: int64 = element [buffer0] int64(0), int64(0)", "an int64 for each axis"),
        ("%2: complex128 = complex float32(0.0), float32(0.0)", "complex must be"),
        ("%2: float32 = cast complex64(0.0 0.0)", "cast must be"),
        ("%2: bool = lt complex64(0.0 0.0), complex64(0.0 0.0)", "lt must be"),
        ("%2: float32 = result [1] float32(0.0)", "no such result"),
    ],
)
def test_the_high_level_has_rules_too(line, problem):
    parsed = program(line, "exit @1")
    parsed.is_high = True
    with pytest.raises(ir.InvalidProgram, match=problem):
        ir.verify(parsed)


@pytest.mark.parametrize("type", [ir.Type.F32, ir.Type.C64])
def test_no_constant_is_folded_to_a_nan(type):
    assert evaluate("mul", (ir.Const(type, float("inf")), ir.Const(type, 0)), type) is None
