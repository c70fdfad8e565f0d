"""Races the operators against PyTorch eager on the GPU, on the cases of `benchmarks.operators`."""

import statistics

import torch

from benchmarks.gpu.driver import Gpu
from benchmarks.operators.case import cases, check


def run(gpu: Gpu) -> None:
    torch.backends.cudnn.allow_tf32 = False
    print("\nOperators: microseconds by the device's clock, and of the caller's time")
    print(f"{'':<62}{'manycore':>10}{'PyTorch':>10}{'ratio':>8}{'manycore':>10}{'PyTorch':>10}")
    ratios: dict[str, list[float]] = {}
    with torch.device("cuda", gpu.ordinal):
        made = list(cases())
    with torch.no_grad():
        for case in made:
            check(case)
            ours, theirs = (1e6 * gpu.device_seconds(call) for call in (case.ours, case.theirs))
            callers = "".join(f"{1e6 * gpu.host_seconds(call, 10, 9):>10.1f}" for call in (case.ours, case.theirs))
            ratios.setdefault(case.operator, []).append(ours / theirs)
            print(f"{case.operator:<16}{case.label:<46}{ours:>10.1f}{theirs:>10.1f}{ours / theirs:>8.2f}{callers}")
    mean = statistics.geometric_mean(map(statistics.geometric_mean, ratios.values()))
    print(f"Geometric mean of manycore over PyTorch, for {len(ratios)} operators: {mean:.2f}")
