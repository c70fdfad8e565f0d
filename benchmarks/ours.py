"""Runs the kernels, unchanged, on manycore's CPU device."""

from collections.abc import Iterator
from functools import partial
from importlib import metadata

import manycore as mc
from benchmarks.catalogue import WORKLOADS, Launch, Variant

MODES = {
    "manycore": {"fastmath": True},
    "ieee": {"fastmath": False},
    "unchecked": {"fastmath": True, "checked": False},
}


def version() -> str:
    return metadata.version("manycore")


def variants(launch: Launch, mode: str) -> Iterator[Variant]:
    kernel = mc.kernel(**MODES[mode])(WORKLOADS[launch.name].kernel)
    label = ", ".join(f"{option}={value}" for option, value in MODES[mode].items())
    yield Variant(label, partial(kernel, *launch.arguments, **launch.geometry))
