"""The cases, one module to a topic. Kernels here are written as users write them, without annotations."""

import importlib
import pkgutil
from collections.abc import Sequence

from manycore.conformance.catalogue import Case, registered


def cases(patterns: Sequence[str] = ()) -> list[Case]:
    """The cases whose names contain any of `patterns`, or all of them."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    by_topic = sorted(registered, key=lambda case: case.name.partition(".")[0])
    return [case for case in by_topic if not patterns or any(pattern in case.name for pattern in patterns)]
