"""Each pass alone, from IR text to IR text.

A case is PASS/NAME.ir: a program, the line `AFTER`, and what the pass makes of it. A line such as
`# target: calls sub_group=4` sets fields of `TargetInfo`. `# gang: 4 2` gives the vectoriser a width and
columns. `# tracked: 0 2` names the arrays that a derivative starts from.
MANYCORE_UPDATE_SNAPSHOTS=1 rewrites the second halves.
"""

import os
import struct
from pathlib import Path

import pytest

from manycore.compiler import ir, pipelines
from manycore.compiler.frontend.passes import pipeline
from manycore.compiler.ir.parser import parse
from manycore.compiler.passes import registry
from manycore.compiler.passes.autodiff.activity import analyse
from manycore.compiler.passes.autodiff.forward import differentiate_forward
from manycore.compiler.passes.autodiff.reverse.derivation import Reversal
from manycore.compiler.passes.autodiff.reverse.placing import Placement
from manycore.compiler.passes.registry import Pass, PassContext
from manycore.compiler.passes.steps import CODES
from manycore.compiler.passes.target_info import TargetInfo
from manycore.compiler.passes.vectorize.plan import Gang, GangPlan

AFTER = "\n# ---- after\n"
CASES = sorted(Path(__file__).parent.glob("*/*.ir"))
PASSES = registry.PASSES | {
    name: Pass(lambda program, context, run=run: run(program) or pipeline.declare(program), is_in_place=True)
    for name, run in pipeline.PASSES.items()
}


def with_tables(draft, reversal):
    """The journal is in global memory, and the other tables have eight rows in local memory."""
    journal, tables = Placement((0,) * len(reversal.journal)), Placement((8,) * len(reversal.tables))
    return draft.placed((reversal.journal, journal), (reversal.tables, tables))


DERIVATIVES = {
    "differentiate-forward": differentiate_forward,
    "differentiate-backward": lambda activity: with_tables((reversal := Reversal(activity)).backward, reversal),
    "record": lambda activity: with_tables((reversal := Reversal(activity)).counting_recorder, reversal),
}


def derivative(name, tracked):
    def run(program, context):
        arrays = [buffer for buffer in program.buffers if buffer.space == "global"]
        return DERIVATIVES[name](analyse(program, [number in tracked for number in range(len(arrays))]))

    return Pass(run)


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_snapshot(path):
    source, _, expected = path.read_text().partition(AFTER)
    flags = [flag for line in source.splitlines() if line.startswith("# target:") for flag in line.split()[2:]]
    gang = [int(word) for line in source.splitlines() if line.startswith("# gang:") for word in line.split()[2:]]
    numbers = {name: int(number) for name, _, number in (flag.partition("=") for flag in flags) if number}
    switches = {flag.removeprefix("no-"): not flag.startswith("no-") for flag in flags if "=" not in flag}
    target = TargetInfo(**switches, **numbers)
    tracked = [int(word) for line in source.splitlines() if line.startswith("# tracked:") for word in line.split()[2:]]
    program, tested = parse(source), PASSES.get(path.parent.name) or derivative(path.parent.name, tracked)
    ir.verify(program)
    before = ir.to_text(program)
    context = PassContext(target, plan=GangPlan(Gang(*gang or [1])))
    result = tested.run(program, context)
    ir.verify(result)
    after, steps = ir.to_text(result), enumerate(struct.iter_unpack("=3q", context.guard.encode()))
    guard = "".join(f"# guard step {number}: {CODES[code]} {a} {b}\n" for number, (code, a, b) in steps)
    if os.environ.get("MANYCORE_UPDATE_SNAPSHOTS"):
        path.write_text(source + AFTER + (expected := after + guard))
    assert after + guard == expected
    assert (after == before) == path.stem.startswith("keeps_")
    assert tested.is_in_place or ir.to_text(program) == before


def test_each_pass_has_a_case_and_a_pipeline():
    lists = [value for name, value in vars(pipelines).items() if name.isupper()]
    lists += [part for value in lists if isinstance(value, pipelines.Pipeline) for part in value]
    assert {name for names in lists for name in names if isinstance(name, str)} == registry.PASSES.keys()
    assert {path.parent.name for path in CASES} == PASSES.keys() | DERIVATIVES.keys()
