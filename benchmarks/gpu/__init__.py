"""The race on an NVIDIA GPU: manycore against hand-written CUDA C, numba-cuda, Triton and PyTorch."""

import importlib
import sys

import manycore as mc


def main(device: str) -> int:
    """Prints every table. Gives 1 if a result of manycore's or of the hand-written kernels' is wrong, else 0."""
    chosen = mc.device(device)
    if not str(chosen).startswith("cuda"):
        raise mc.DeviceError(f"the GPU race needs a CUDA device, and {chosen} is not one")

    from benchmarks.gpu import costs, race
    from benchmarks.gpu.driver import Gpu

    with chosen, Gpu(chosen) as gpu:
        print(f"{chosen.name}, {gpu.versions}\n")
        right = race.run(gpu)
        costs.run(gpu)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
            importlib.import_module("benchmarks.gpu.operators").run(gpu)
    return int(not right)
