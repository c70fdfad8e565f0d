"""In a kernel `manycore.numpy` stands for NumPy, so that one import serves a program's array code and its kernels."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

_NUMPYS = {"manycore.numpy": np, "manycore.numpy.linalg": np.linalg}


def holder_in_kernel(holder: Any, name: str) -> Any:
    """The object whose attribute a kernel reads, where its source says `holder.name`."""
    theirs = _NUMPYS.get(holder.__name__) if isinstance(holder, ModuleType) else None
    return theirs if theirs is not None and hasattr(theirs, name) else holder
