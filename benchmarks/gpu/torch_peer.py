"""The workloads for which PyTorch has one operator. These are its libraries' algorithms, in float32 without TF32."""

from functools import partial
from typing import Any

import torch

from benchmarks.catalogue import Launch
from benchmarks.gpu.driver import Gpu, Variants
from benchmarks.workloads import BLOCK

if not torch.cuda.is_available():
    raise ImportError("this PyTorch was built without CUDA")

_OPERATORS = {
    "triad": lambda a, x, y, out: torch.add(x, y, alpha=a, out=out),
    "matmul": lambda a, b, out: torch.mm(a, b, out=out),
    "tiled_matmul": lambda a, b, out: torch.mm(a, b, out=out),
    "block_sum": lambda x, out: torch.sum(x.view(-1, BLOCK), 1, out=out),
    "softmax": lambda x, out: torch.softmax(x, 1, out=out),
}


def tensors(arguments: list[Any]) -> list[Any]:
    return [value if isinstance(value, int | float) else torch.from_dlpack(value) for value in arguments]


def variants(gpu: Gpu, launch: Launch, arguments: list[Any]) -> Variants:
    if launch.name in _OPERATORS:
        torch.cuda.set_device(gpu.ordinal)
        yield "", partial(_OPERATORS[launch.name], *tensors(arguments))
