"""The `debug` device: it runs a kernel's own Python, and reports races and reads of memory never written.

| File | Job |
|---|---|
| device.py | The back-end contract |
| interpreter.py, groups.py | Run the work-items; the conformance suite's oracle uses them too |
| rewrite.py, numbers.py, functions.py, views.py | Apply a kernel's departures from CPython |
| arrays.py, records.py, overloads.py | The same for whole arrays, structured arrays and a NamedTuple's operators |
| merges.py | Converts values at merge points |
| monitor.py, races.py, shadow.py | Watch memory |

From the compiler it takes a function's verified source text, and the types at its merge points. Its arithmetic, its
arrays and its race detector are its own, so that it can be the oracle.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manycore import hal


def driver() -> hal.Driver:
    from manycore.interpreter.device import DebugDriver

    return DebugDriver()
