"""The five programs for PyTorch, as loops over a step. `compiled` is `torch.compile`, or leaves a step eager."""

import numpy as np
import torch

from benchmarks.gradients.array_steps import Steps

STEPS = Steps(
    torch, torch.Tensor.long, lambda size, index, rows: torch.zeros(size, rows.shape[1]).index_add_(0, index, rows)
)


def _differentiated(loss, count, inputs):
    arguments = [torch.tensor(each) if isinstance(each, np.ndarray) else each for each in inputs]
    tracked = [tensor.requires_grad_() for tensor in arguments[:count]]

    def both():
        value = loss(*arguments)
        return value.detach(), torch.autograd.grad(value, tracked)

    return both


class Programs:
    def __init__(self, compiled):
        self.compiled = compiled

    def smoke(self, *inputs):
        step = self.compiled(STEPS.smoke)

        def error(wind, smoke, target, steps):
            for _ in range(steps):
                wind, smoke = step(wind, smoke)
            return ((smoke - target) ** 2).mean()

        return _differentiated(error, 1, inputs)

    def springs(self, *inputs):
        step = self.compiled(STEPS.springs)

        def error(rest, ends, x, target, steps):
            v, (a, b) = torch.zeros_like(x), ends.T.long().contiguous()
            for _ in range(steps):
                x, v = step(x, v, rest, a, b)
            return ((x - target) ** 2).mean()

        return _differentiated(error, 1, inputs)

    def mpm(self, *inputs):
        step = self.compiled(STEPS.mpm)

        def error(v, x, target, steps):
            state = x, v, torch.zeros(len(x), 2, 2), torch.eye(2).repeat(len(x), 1, 1)
            for _ in range(steps):
                state = step(*state)
            return ((state[0] - target) ** 2).mean()

        return _differentiated(error, 1, inputs)

    def splats(self, *inputs):
        return _differentiated(self.compiled(STEPS.splats_error), 3, inputs)

    def scan(self, *inputs):
        step = self.compiled(STEPS.scan)

        def error(x, steps, a, b, c):
            state, outputs = torch.zeros(len(x), *a.shape), []
            for now in zip(*(each.unbind(1) for each in (x, steps, b, c)), strict=True):
                state, y = step(state, a, *now)
                outputs.append(y)
            return (torch.stack(outputs) ** 2).mean()

        return _differentiated(error, 5, inputs)
