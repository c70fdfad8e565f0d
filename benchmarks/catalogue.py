"""The sets of kernels, who races on each, and the inputs and references that every runner shares."""

import hashlib
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import pictures, untuned, workloads
from benchmarks.extra import groups, imaging, learning, mechanics, simulation
from benchmarks.places import BUILD
from benchmarks.workloads import Workload

ALIGNMENT = 4096

OURS = ("manycore", "ieee", "unchecked")
RIVALS = ("numba", "opencl", "ispc")
OTHERS = ("taichi", "quadrants", "warp")
TITLES = {
    "manycore": "manycore",
    "ieee": "manycore, IEEE",
    "unchecked": "manycore, unchecked",
    "numba": "Numba",
    "opencl": "Intel OpenCL",
    "ispc": "ISPC",
    "taichi": "Taichi",
    "quadrants": "Quadrants",
    "warp": "Warp",
}


@dataclass(frozen=True)
class KernelSet:
    title: str
    workloads: dict[str, Workload]
    rivals: tuple[str, ...]  # the fastest of these sets the ratio
    others: tuple[str, ...] = ()  # shown beside them

    @property
    def runners(self) -> tuple[str, ...]:
        return OURS + self.rivals + self.others


_GROUPS = {name: workloads.WORKLOADS[name] for name in ("tiled_matmul", "block_sum")}
_MAIN = {name: workload for name, workload in workloads.WORKLOADS.items() if name not in _GROUPS}
_EXTRA = simulation.WORKLOADS | mechanics.WORKLOADS | imaging.WORKLOADS | learning.WORKLOADS

SETS = {
    "main": KernelSet("The main kernels", _MAIN, RIVALS, OTHERS),
    "groups": KernelSet("Barrier kernels", _GROUPS, ("opencl",)),
    "extra": KernelSet("Other kinds of kernel", _EXTRA, RIVALS),
    "extra_groups": KernelSet("Other kinds of barrier kernel", groups.WORKLOADS, ("opencl",)),
    "untuned": KernelSet("Kernels that were written blind", untuned.WORKLOADS, RIVALS),
    "untuned_groups": KernelSet("Barrier kernels that were written blind", untuned.GROUP_WORKLOADS, ("opencl",)),
}
WORKLOADS = {name: workload for kernels in SETS.values() for name, workload in kernels.workloads.items()}


@dataclass(frozen=True)
class Launch:
    """One kernel's arguments, the output last, with its `grid` and perhaps its `group`."""

    name: str
    arguments: list[Any]
    geometry: dict[str, Any]

    @classmethod
    def of(cls, name: str, size: int | None = None) -> "Launch":
        workload = WORKLOADS[name]
        arguments, geometry = workload.launch(size or workload.size)
        return cls(name, [aligned(a) if isinstance(a, np.ndarray) else a for a in arguments], geometry)

    @property
    def output(self) -> np.ndarray:
        return self.arguments[-1]

    def axes(self, key: str) -> tuple[int, ...]:
        return tuple(int(extent) for extent in np.atleast_1d(self.geometry[key]))


@dataclass(frozen=True)
class Variant:
    """One way in which a runner can do a launch."""

    label: str
    run: Callable[[], object]  # returns once the kernel is done
    fetch: Callable[[], object] = lambda: None  # fills `Launch.output`, where the kernel wrote elsewhere


def module_of(name: str) -> str:
    """The module that holds a kernel. The peers' files are named after it."""
    return WORKLOADS[name].kernel.__module__.rpartition(".")[2]


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a page."""
    room = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def reference(name: str) -> np.ndarray:
    """The right output at full size. Some take many seconds, so it is kept until the code that made it changes."""
    workload = WORKLOADS[name]
    sources = [Path(inspect.getfile(part)).read_bytes() for part in (workload.kernel, workloads, pictures)]
    path = BUILD / "references" / f"{name}-{hashlib.sha256(b''.join(sources)).hexdigest()[:16]}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale in path.parent.glob(f"{name}-*.npy"):
            stale.unlink()
        draft = path.with_name(f"draft-{os.getpid()}.npy")
        np.save(draft, workload.reference(*Launch.of(name).arguments))
        draft.replace(path)
    return np.load(path)
