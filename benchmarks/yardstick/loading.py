"""Reads the kernels that the files of a folder declare."""

import argparse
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


def add_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", help="kernels, or the names of their files or folders (all)")
    parser.add_argument("--folder", type=Path, default=CORPUS, help="where the kernels are (the corpus)")


def chosen(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, Specimen]:
    """The workloads that the options of `add_choice` ask for."""
    folder, names = options.folder.resolve(), set(options.names)
    found = load(sorted(folder.rglob("*.py")))
    known = {name: {name, *file_of(each).relative_to(folder).with_suffix("").parts} for name, each in found.items()}
    if unknown := names.difference(*known.values()):
        parser.error(f"{folder} has no kernel, file or folder called {', '.join(sorted(unknown))}")
    if not found:
        parser.error(f"{folder} has no kernels")
    return {name: each for name, each in found.items() if not names or known[name] & names}
