"""Reverse mode of one launch, against forward mode and central differences."""

import numpy as np
import pytest

import manycore as mc
from manycore.runtime.launch import commands
from manycore.runtime.launch.derivatives.forward import forward_launch
from manycore.runtime.launch.derivatives.reverse import reverse_launch
from tests.unit.runtime.launch import reverse_cases as cases


def noise(shape, seed, dtype=np.float64):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


class Step:
    """A launch as a function of all its tracked memory, which `views` cuts into the kernel's first arguments."""

    def __init__(self, function, views=tuple, others=tuple, device="cpu", grid=16, group=None, **options):
        self.kernel, self.views, self.others = mc.kernel(function, **options), views, others
        self.device, self.extents = mc.device(device), {"grid": grid, "group": group}
        self.state = self.device._current_state()

    def array(self, values):
        return mc.asarray(values, device=self.device)

    def launch(self, memory):
        issued, self.untracked = [], [self.array(x) if isinstance(x, np.ndarray) else x for x in self.others()]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(commands, "issue", lambda command, *_, **__: issued.append(command))
            mc.kernel(self.kernel.function, **vars(self.kernel.options))(
                *self.views(memory), *self.untracked, **self.extents
            )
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
        adjoint.run_forward(self.state)
        adjoint.run_backward(
            self.state, [x if n else None for x, n in zip(before, adjoint.needs, strict=True)], shadows
        )
        return shadow.numpy()


def step_of(function, **keywords):
    return Step(function, group=8 if function in cases.COOPERATIVE else None, **keywords)


def name_of(function):
    return function.__name__


@pytest.mark.parametrize("function", cases.PLAIN + cases.COOPERATIVE, ids=name_of)
def test_the_language(function):
    step_of(function).check(noise((2, 16, 6), 0))
