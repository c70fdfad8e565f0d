"""What the front end knows of `mc.vectorize`."""

from manycore.compiler.frontend.builtins.vectorized import probes  # noqa: F401 (it registers its handlers)
from manycore.compiler.frontend.builtins.vectorized.helpers import call

__all__ = ["call"]
