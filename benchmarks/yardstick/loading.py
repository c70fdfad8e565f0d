"""Reads the kernels that the files of a folder declare."""

import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.yardstick import inputs
from benchmarks.yardstick.inputs import Specimen

CORPUS = Path(__file__).parent / "corpus"


def load(paths: Iterable[Path]) -> dict[str, Specimen]:
    """The workloads of these files, by name."""
    sys.modules["inputs"] = inputs  # the name that a kernel's file imports, wherever the file lies
    inputs.WORKLOADS.clear()
    for path in paths:
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    return dict(inputs.WORKLOADS)


def file_of(workload: Specimen) -> Path:
    return Path(workload.kernel.__code__.co_filename)
