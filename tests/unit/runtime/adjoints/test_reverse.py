"""Reverse mode of one launch, against forward mode and central differences."""

import math

import numpy as np
import pytest

import manycore as mc
from manycore.compiler import ir
from manycore.runtime.adjoints import scratch
from manycore.runtime.adjoints.reverse import reverse_launch
from manycore.runtime.adjoints.scratch import Sizer
from manycore.runtime.launch import commands
from manycore.runtime.launch.derivatives.forward import forward_launch
from tests.unit.runtime.adjoints import reverse_cases as cases


def noise(shape, seed, dtype=np.float64):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


class Step:
    """A launch as a function of all its tracked memory, which `views` cuts into the kernel's first arguments."""

    def __init__(self, function, views=tuple, others=tuple, device="cpu", grid=16, group=None, **options):
        self.function, self.options, self.views, self.others = function, options, views, others
        self.device, self.extents = mc.device(device), {"grid": grid, "group": group}
        self.state = self.device._current_state()

    def array(self, values):
        return mc.asarray(values, device=self.device)

    def launch(self, memory):
        issued, self.untracked = [], [self.array(x) if isinstance(x, np.ndarray) else x for x in self.others()]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(commands, "issue", lambda command, *_, **__: issued.append(command))
            mc.kernel(self.function, **self.options)(*self.views(memory), *self.untracked, **self.extents)
        return issued[0]

    def padded(self, launch, memory):
        views = list(self.views(memory))
        return views + [None] * (len(launch.arrays) - len(views))

    def check(self, x, tolerance=1e-9):
        v, w = noise(x.shape, 1, x.dtype), noise(x.shape, 2, x.dtype)
        memory, tangent = self.array(x), self.array(v)
        launch = self.launch(memory)

        def value(x):
            memory[...] = x
            for array, fresh in zip(self.untracked, self.others(), strict=True):
                if isinstance(fresh, np.ndarray):
                    array[...] = fresh
            return memory

        commands.issue(forward_launch(launch, self.padded(launch, tangent)), self.state)
        after, tangent = memory.numpy(), tangent.numpy()
        if x.dtype == np.float64:
            ends = []
            for side in (1e-7, -1e-7):
                value(x + side * v)
                commands.issue(launch, self.state)
                ends.append(memory.numpy())
            np.testing.assert_allclose(tangent, (ends[0] - ends[1]) / 2e-7, rtol=1e-4, atol=1e-5)
        gradient = self.back(launch, value(x), w)
        np.testing.assert_allclose(memory.numpy(), after, rtol=tolerance, atol=tolerance)
        scale = np.abs(w * tangent).sum()
        np.testing.assert_allclose((gradient * v).sum(), (w * tangent).sum(), rtol=0, atol=tolerance * scale)

    def back(self, launch, memory, w):
        shadow = self.array(w)
        shadows = self.padded(launch, shadow)
        self.adjoint = adjoint = reverse_launch(launch, [each is not None for each in shadows])
        before = [*self.views(memory.copy()), *(array.copy() for array in launch.arrays[len(self.views(memory)) :])]
        journal = adjoint.run_forward(self.state)
        adjoint.run_backward(
            self.state, [x if n else None for x, n in zip(before, adjoint.needs, strict=True)], shadows, journal
        )
        return shadow.numpy()


def step_of(function, **keywords):
    return Step(function, group=8 if function in cases.COOPERATIVE else None, **keywords)


def name_of(function):
    return function.__name__


QUICK = [cases.branches, cases.nested_recurrences, cases.unknown_length, cases.in_place, cases.tree_product]


@pytest.mark.parametrize(
    "function",
    [pytest.param(x, marks=() if x in QUICK else pytest.mark.extended) for x in cases.PLAIN + cases.COOPERATIVE],
    ids=name_of,
)
def test_the_language(function):
    step_of(function).check(noise((2, 16, 6), 0))


@pytest.mark.extended
@pytest.mark.parametrize("function", [cases.in_place, cases.tiles], ids=name_of)
def test_every_device(function, device):
    step_of(function, device=device, float32=True).check(noise((2, 16, 6), 0, np.float32), 1e-4)


@pytest.mark.parametrize(
    "views",
    [
        pytest.param(lambda m: (m[0], m[0]), id="same"),
        pytest.param(lambda m: (m[0], m[0, :, ::-1]), id="mirrored", marks=pytest.mark.extended),
    ],
)
def test_arguments_may_overlap(views):
    def running(x, out):
        i = mc.global_id(0)
        for k in range(1, x.shape[1]):
            out[i, k] = x[i, k - 1] * x[i, k] + 1

    Step(running, views).check(noise((2, 16, 6), 0))


def linear(x, out):
    i = mc.global_id(0)
    for k in range(x.shape[1]):
        out[i, k] += 3 * x[i, k] - out[i, k - 1]


def scaled_in_place(x, out):
    out[mc.global_id(0), 0] *= x[mc.global_id(0), 0]


def summed_into_its_input(x, out):
    i = mc.global_id(0)
    out[i, 0] = sum(out[i, k] ** 2 + x[i, k] for k in range(x.shape[1]))


@pytest.mark.parametrize(
    ("function", "needs", "journal", "tables"),
    [
        (linear, (False, False), [], []),
        (scaled_in_place, (True, False), [1], []),
        (summed_into_its_input, (False, True), [], []),
        (cases.sum_with_break, (True, False), [], []),
        (cases.nested_recurrences, (True, False), [], [1, 1, 1]),
        (cases.sum_over_temporaries, (True, False), [], [1, 2]),
        (cases.tiles, (True, False), [], [1, 1, 2]),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_only_what_the_way_back_reads_is_kept(function, needs, journal, tables):
    step = step_of(function)
    adjoint = reverse_launch(step.launch(step.array(noise((2, 16, 6), 0))), [True, True])
    assert adjoint.needs == needs
    assert [table.width for table in adjoint._reversal.journal] == journal
    assert sorted(table.width for table in adjoint._reversal.tables) == tables


def chains(x, out, lengths):
    i = mc.global_id(0)
    a = x[i, 0]
    for k in range(lengths[i]):
        a = math.sin(a) + x[i, k % 6] / 4
        out[i, 1] = out[i, 1] * a / 2 + 1
    out[i, 0] = a


@pytest.mark.extended
def test_scratch_memory_grows_with_the_iterations_of_all_items_together(monkeypatch):
    sizes, empty = [], scratch.creation.empty
    monkeypatch.setattr(scratch, "_SMALL_BYTES", 0)
    monkeypatch.setattr(scratch, "_HOST_LOCAL_BYTES", 0)
    lengths = np.array([0, 20_000, *[5] * 14], np.int32)
    step = Step(chains, others=lambda: [lengths])
    step.check(x := noise((2, 16, 6), 0))
    launch = step.launch(memory := step.array(x))
    monkeypatch.setattr(scratch.creation, "empty", lambda *a, **k: sizes.append(np.prod(a[0])) or empty(*a, **k))
    step.back(launch, memory, x)
    assert lengths.sum() <= max(sizes) <= 2 * lengths.sum()


@pytest.mark.extended
def test_a_limit_that_is_never_reached_takes_no_memory():
    def halving(x, out):
        i = mc.global_id(0)
        a = x[i, 0] ** 2 + 2
        for _ in range(10**15):
            if a < 1.1:
                break
            a = math.sqrt(a)
        out[i, 0] = a

    Step(halving).check(noise((2, 16, 6), 0))


def test_a_loop_too_long_to_reverse_is_refused():
    def endless(x, out, n):
        a = x[0, 0]
        for _ in range(n):
            a = math.sin(a)
        out[0, 0] = a

    step = Step(endless, others=lambda: [2**40], grid=1)
    launch = step.launch(step.array(noise((2, 16, 6), 0)))
    with pytest.raises(mc.LaunchError, match=r"2\*\*31 or more(.|\n)*for _ in range\(n\)"):
        reverse_launch(launch, [True, True]).run_forward(step.state)


def compacts(x, out, counter):
    i = mc.global_id(0)
    if x[i, 0] > 0:
        slot = mc.atomic_add(counter, 0, 1)
        out[slot, 0], out[slot, 1] = x[i, 0] ** 2, x[i, 1]


def takes_from_a_queue(x, out, counter):
    while (job := mc.atomic_add(counter, 0, 1)) < len(x):
        if x[job, 0] > 0:
            slot = mc.atomic_add(counter, 1, 1)
            out[slot, 0], out[slot, 1] = x[job, 0] ** 2, x[job, 1]


@pytest.mark.extended
@pytest.mark.parametrize("function", [compacts, takes_from_a_queue], ids=name_of)
def test_the_way_back_sees_what_the_atomics_returned(function):
    x, w = noise((2, 4096, 2), 0, np.float32), noise((2, 4096, 2), 1, np.float32)
    x[0, :, 1] = np.arange(4096)
    step = Step(function, others=lambda: [np.zeros(2, np.int32)], grid=4096)
    gradient = step.back(step.launch(memory := step.array(x)), memory, w)
    taken = np.sum(x[0, :, 0] > 0)
    rows, expected = memory.numpy()[1, :taken, 1].astype(int), w.copy()
    expected[0, rows] += w[1, :taken] * np.stack([2 * x[0, rows, 0], np.ones(taken)], 1)
    expected[1, :taken] = 0
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


@pytest.mark.extended
def test_a_queue_that_runs_again_for_lack_of_room_prints_once(device, monkeypatch, capsys):
    @mc.kernel
    def work(x, out, counter):
        while (job := mc.atomic_add(counter, 0, 1)) < len(x):
            print(job)
            out[job] = x[job] ** 2

    def squares(x):
        work(x, out := mc.empty_like(x), mc.zeros(1, np.int32), grid=2)
        return out.sum()

    # As if the trial had shared out the work more evenly than the run.
    arranged, sizes = Sizer.arranged, []

    def too_small_at_first(self, rows, on_overrun):
        sizes.append(rows)
        return arranged(self, rows if len(sizes) > 1 else dict.fromkeys(rows, 1), on_overrun)

    monkeypatch.setattr(Sizer, "arranged", too_small_at_first)
    with device:
        assert mc.grad(squares)(np.arange(6, dtype=np.float32)).tolist() == [0, 2, 4, 6, 8, 10]
    assert len(sizes) > 1 and sorted(capsys.readouterr().out.split()) == [*"012345"]


@pytest.mark.parametrize("align", [False, pytest.param(True, marks=pytest.mark.extended)])
def test_records(align):
    def pull(bodies):
        i = mc.global_id(0)
        bodies[i]["speed"] *= bodies[i - 1]["mass"] * bodies[i]["kind"]

    dtype = np.dtype([("kind", "u1"), ("mass", "f4"), ("speed", "f4", 2)], align)
    x = np.array([(2, n, (1, n)) for n in range(4)], dtype)
    step = Step(pull, lambda memory: [memory], grid=4)
    launch = step.launch(memory := step.array(x))
    adjoint, before, shadow = reverse_launch(launch, [False, True, True]), memory.copy(), step.array(x)
    journal, arrays = adjoint.run_forward(step.state), [before[name] for name in dtype.names]
    adjoint.run_backward(step.state, arrays, [None, shadow["mass"], shadow["speed"]], journal)
    np.testing.assert_array_equal(shadow.numpy()["mass"], x["mass"] + np.roll(2 * (x["speed"] ** 2).sum(1), -1))
    np.testing.assert_array_equal(shadow.numpy()["speed"], 2 * x["speed"] * np.roll(x["mass"], 1)[:, None])


@pytest.mark.extended
def test_a_long_sum_of_halves_keeps_growing():
    def spread(x, out):
        out[mc.global_id(0)] = x[0] * x[1]

    step = Step(spread, lambda memory: (memory[:2], memory[2:]), grid=6000)
    launch = step.launch(memory := step.array(np.ones(6002, np.float16)))
    np.testing.assert_array_equal(step.back(launch, memory, np.ones(6002, np.float16))[:3], [6000, 6000, 0])


def test_the_coordinates_of_a_particle_are_read_first_and_then_written_in_order(monkeypatch):
    def drift(x, v):
        i = mc.global_id(0)
        v[i, :2] *= 0.5
        x[i, :2] += 3 * v[i, :2]

    step, issued, issue = Step(drift), [], commands.issue
    step.check(x := noise((2, 16, 2), 0))
    launch = step.launch(memory := step.array(x))
    monkeypatch.setattr(commands, "issue", lambda command, *rest: issued.append(command) or issue(command, *rest))
    step.back(launch, memory, x)
    accesses = [op for op in ir.operations(issued[-1].program.body) if op.code in ir.opcodes.MEMORY]
    assert [op.code for op in accesses] == ["load"] * 4 + ["store"] * 4
    assert [op.operands[0].op.operands[1].number for op in accesses[4:]] == [0, 1, 0, 1]
