"""One suite for every device, with CPython and NumPy as its oracle. `manycore check` runs it."""

from manycore.conformance.catalogue import Case
from manycore.conformance.runner import Outcome, launches, run
from manycore.conformance.topics import cases
from manycore.conformance.trial import Launch

__all__ = ["Case", "Launch", "Outcome", "cases", "launches", "run"]
