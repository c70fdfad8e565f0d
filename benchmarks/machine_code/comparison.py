"""Compiles one workload both ways, and compares the two kernels' hottest loops."""

import math
import statistics
from collections import Counter
from typing import NamedTuple

import numpy as np

from benchmarks.machine_code import sass
from benchmarks.machine_code.loops import HotPath, hot_paths
from benchmarks.yardstick.devices import CUDA_OPTIONS
from benchmarks.yardstick.inputs import Specimen
from benchmarks.yardstick.launches import Setup
from benchmarks.yardstick.translation.unit import Unit
from manycore.backends.common.cudalike.modules import SHARED_ROW
from manycore.backends.cuda import kernels, nvrtc
from manycore.compiler import frontend, runner, signature

ARCHITECTURE = 90
_REPORTING = ("--generate-line-info", "--ptxas-options=-v")


class MachineCode(NamedTuple):
    source: str
    entry: str
    listing: str
    log: str

    def paths(self) -> list[HotPath]:
        return hot_paths(sass.basic_blocks(self.listing, self.entry, self.source))


class Figures(NamedTuple):
    instructions: float  # for the work of one iteration of the translation's loop
    registers: int
    spills: int  # bytes


class Comparison(NamedTuple):
    ours: Figures
    theirs: Figures
    entry: str
    depth: int  # of the loop, or 0 if the translation has none

    @property
    def ratio(self) -> float:
        return self.ours.instructions / self.theirs.instructions


def ours(setup: Setup) -> MachineCode:
    """With `fastmath` and checks, in the version that a large launch of such arguments takes."""
    described = signature.Signature(tuple(map(signature.describe, setup.args)), len(setup.grid), setup.group or None)
    translation = frontend.translate(setup.workload.kernel, described, signature.Options(fastmath=True))
    source, plan = kernels.emit(runner.lower(translation.program), "cuda")
    words = [*(1, 1, *setup.grid)[-3:], 1]
    for value in (*setup.args, *(binding.read() for binding, _ in translation.hidden)):
        if isinstance(value, np.ndarray):
            words += [0, *value.shape, *(stride // value.itemsize for stride in value.strides)]
        else:
            words.append(int.from_bytes(np.array(value).tobytes(), "little", signed=True))
    entry = plan.choose(np.array(words + [0] * (plan.words - len(words))).tobytes()).name
    if entry == plan.fast.name and not setup.group:
        is_long = plan.rows and all(words[word] >= SHARED_ROW for word in plan.row_words)
        entry = plan.rows if is_long else plan.jammed or entry
    output = kernels.assemble(source, ARCHITECTURE, *_REPORTING)
    return MachineCode(source, entry, sass.disassemble(output.cubin), output.log)


def theirs(setup: Setup) -> MachineCode:
    source = Unit("cuda", setup.workload.kernel, setup.args, setup.grid, setup.group).source
    options = [*CUDA_OPTIONS, *_REPORTING, "--minimal", f"--gpu-architecture=sm_{ARCHITECTURE}"]
    output = nvrtc.run(source, options, {})
    return MachineCode(source, "run", sass.disassemble(output.cubin), output.log)


def hottest(first: list[HotPath], second: list[HotPath]) -> tuple[HotPath, HotPath]:
    """The deepest and then longest loop of the first kernel, and the same code in the second."""
    if len(first) == 1:
        return first[0], second[0]
    chosen = max(first, key=lambda path: (path.depth, len(path.instructions)))

    def overlap(path: HotPath) -> float:
        return _share_within(path, chosen) * _share_within(chosen, path)

    # An unrolled loop leaves a shorter one for the last iterations, with much the same lines.
    second = [path for path in second if path.work or not chosen.work] or second
    best = max(map(overlap, second))
    alike = [path for path in second if overlap(path) >= 0.5 * best]
    alike = [path for path in alike if path.depth] or alike
    # A later copy in the source runs only after an earlier one's speculation has failed.
    earliest = min(alike, key=lambda path: statistics.median(path.c_lines or [0]))
    alike = [path for path in alike if 2 * len(path.c_lines & earliest.c_lines) >= len(path.c_lines)]
    other = max(alike, key=lambda path: (path.work.total(), len(path.instructions)))
    if not other.depth:  # it has unrolled the loop whole
        other = HotPath([each for each in other.instructions if each.line in chosen.lines] or other.instructions, 0)
    return chosen, other


def _share_within(path: HotPath, other: HotPath) -> float:
    lines = [each.line for each in path.instructions if each.line]
    return sum(line in other.lines for line in lines) / max(1, len(lines))


def copies(path: HotPath, other: HotPath) -> float:
    """How many times `path` does the work of `other`, since either may be unrolled or jammed."""
    mine, its = path.work, other.work
    if not mine & its:  # then all its kinds of instruction must tell
        mine, its = (Counter(each.opcode.partition(".")[0] for each in side.instructions) for side in (path, other))
    ratios = [math.log2(mine[kind] / its[kind]) for kind in mine & its]
    exponent = statistics.median(ratios or [0])
    # Compilers unroll by powers of two, unless they unroll a short loop whole.
    if abs(exponent - round(exponent)) < 0.35 or abs(exponent) < 1:
        return 2.0 ** round(exponent)
    return round(2 ** abs(exponent)) ** math.copysign(1, exponent)


def compare(mine: MachineCode, other: MachineCode) -> Comparison:
    reference, path = hottest(other.paths(), mine.paths())
    return Comparison(
        Figures(len(path.instructions) / copies(path, reference), *sass.resources(mine.log, mine.entry)),
        Figures(len(reference.instructions), *sass.resources(other.log, other.entry)),
        mine.entry.removeprefix("mc_"),
        reference.depth,
    )


def measure(workload: Specimen) -> Comparison:
    setup = Setup(workload)
    return compare(ours(setup), theirs(setup))
