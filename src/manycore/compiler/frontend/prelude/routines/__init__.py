"""NumPy's functions of whole arrays that are written in the kernel language, for arrays of any shape.

The compiler inlines a routine, and the debug device runs it as plain Python. `protocol.py` says how to write one.
"""

from manycore.compiler.frontend.prelude.routines import histograms, linalg, sequences, statistics  # noqa: F401 (they register theirs)
from manycore.compiler.frontend.prelude.routines.protocol import ROUTINES

__all__ = ["ROUTINES"]
