"""The fuzzer must notice a compiler that is wrong. Each bug is planted in a copy of the package."""

import ast
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import manycore as mc
from fuzz.generator import generate
from fuzz.judging import Judge
from fuzz.shrinking import shrink
from fuzz.targets import Target

# Each is a pass, some of its text, and the mistake that replaces it.
BUGS = {
    "an index one past the end is proved safe": (
        "passes/speculation/proving",
        "limit.low - range.high - 1",
        "limit.low - range.high",
    ),
    "a <= b is learnt as a < b": ("analysis/ranges", 'gap=int((op.code == "lt") == holds)', "gap=1"),
    "a load outlives a store": ("passes/folding", "self._versions.get(region, 0) + 1", "0"),
    "a load leaves the loop that writes it": ("passes/scalar/hoisting", "node.attribute not in written and", "True or"),
    "a difference rises with its subtrahend": ("analysis/affine", '"sub": (1, -1)', '"sub": (1, 1)'),
    "an item is run again after a store": (
        "passes/speculation/deoptimisation",
        'op.buffer.space != "local"',
        'op.buffer.space == "shared"',
    ),
    "an unrolled loop forgets its iterations": (
        "passes/scalar/unrolling",
        "carried = self.mapped(old.body.exit.values)",
        "pass",
    ),
    "loops are interchanged against a dependence": ("analysis/nests", "(before < 0) == (after < 0)", "True"),
    "a collective has no barrier": ("passes/lowering/group_memory", 'build.effect("barrier")', "pass"),
}
# Where to start looking for those that take longest to find. After a change to the generator, any seed will do.
FIRST_SEEDS = {
    "a <= b is learnt as a < b": 221,
    "a load leaves the loop that writes it": 225,
    "loops are interchanged against a dependence": 1308,
}
KERNELS = 500


def planted(folder, name, right, wrong):
    copy = shutil.copytree(Path(mc.__file__).parent, folder / "manycore")
    path = copy / "compiler" / f"{name}.py"
    text = path.read_text()
    assert text.count(right) == 1, f"{name}.py has changed, so plant this bug in its new text"
    path.write_text(text.replace(right, wrong))
    return closing(Target("planted", "cpu", {"PYTHONPATH": str(folder)}))


@pytest.fixture(scope="module")
def judge():
    with closing(Judge()) as judge:
        yield judge


@pytest.fixture(scope="module")
def sound():
    with closing(Target("cpu", "cpu")) as target:
        yield target


def first_catch(judge, target, first=0):
    for seed in range(first, first + KERNELS):
        if (verdict := judge.verdict(source := generate(seed), target)).status == "differed":
            print(f"Seed {seed} catches it: {verdict.symptom}")
            return source, verdict
    pytest.fail(f"{KERNELS} kernels missed it")


@pytest.mark.parametrize("bug", BUGS)
def test_catches(bug, judge, sound, tmp_path):
    with planted(tmp_path, *BUGS[bug]) as target:
        source, _ = first_catch(judge, target, FIRST_SEEDS.get(bug, 0))
    assert judge.verdict(source, sound).status in ("agreed", "faulted alike")


def test_a_shrunk_case_is_smaller_and_shows_the_same(judge, sound, tmp_path):
    with planted(tmp_path, *BUGS["an unrolled loop forgets its iterations"]) as target:
        source, verdict = first_catch(judge, target)
        shrunk = shrink(source, target, attempts=40)
        assert judge.verdict(shrunk, target).symptom == verdict.symptom
    assert judge.verdict(shrunk, sound).status in ("agreed", "faulted alike")
    assert len(shrunk) < 0.7 * len(ast.unparse(ast.parse(source)))
