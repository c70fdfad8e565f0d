"""What a kernel says about its own derivative."""

from manycore.compiler.frontend.builtins.gradients.custom import call

__all__ = ["call"]
