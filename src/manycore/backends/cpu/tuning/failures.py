"""Nothing that goes wrong in tuning may fail a launch, but what a signal handler raises meanwhile must get through."""

from __future__ import annotations

import sys

_OWN_PACKAGES = {"manycore", "llvmlite", "numpy", *sys.stdlib_module_names}


def is_own(error: BaseException) -> bool:
    """Whether it has passed through none of the program's code since it was raised."""
    import traceback  # a first launch needs it for nothing else

    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, Exception) and all(name.partition(".")[0] in _OWN_PACKAGES for name in modules)
