"""Every error that manycore raises."""

from numpy.linalg import LinAlgError


class Error(Exception):
    """The base of all of manycore's errors."""

    __module__ = "manycore"

    def _render_traceback_(self) -> list[str]:
        """What IPython and Jupyter show. They would print several lines of source for each of manycore's own frames."""
        import contextlib
        import os
        import sys
        import traceback

        packages = __file__, getattr(sys.modules.get("IPython"), "__file__", __file__)
        hidden = contextlib.__file__, *(os.path.dirname(file) + os.sep for file in packages)
        shown = traceback.TracebackException.from_exception(self)
        part: traceback.TracebackException | None = shown
        while part:
            part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(hidden)]
            part = part.__cause__ or part.__context__
        return "".join(shown.format()).splitlines()


class CompileError(Error):
    """A kernel or a native program can't be compiled. Nothing ran."""

    __module__ = "manycore"


class LaunchError(Error):
    """The arguments, grid or group of a launch or a copy are wrong. Nothing was written."""

    __module__ = "manycore"


class KernelError(Error):
    """A work-item faulted. What the kernel had already written stays written."""

    __module__ = "manycore"


class DeviceError(Error):
    """A device, its driver or a setting can't do what was asked."""

    __module__ = "manycore"


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, even after the pool was emptied."""

    __module__ = "manycore"


class GradientError(LaunchError):
    """Something that would make a gradient wrong."""


class ArgumentError(LaunchError, ValueError):
    """A shape, a dtype or another argument that no array can have."""


class OutOfRangeError(ArgumentError, OverflowError):
    """A number that a dtype can't hold."""


class BadIndexError(LaunchError, IndexError):
    """An index that an `Array` doesn't have."""


class BadSliceError(BadIndexError, TypeError, ValueError):
    """A slice whose step is zero, or whose parts are no ints."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An operand of a type that a function doesn't take."""


class IndexFault(KernelError, IndexError):
    """An array of indices holds one that is out of range. manycore's own kernels raise it."""


class ValueFault(KernelError, ValueError):
    """An element for which a function has no result. manycore's own kernels raise it."""


class DivisionFault(KernelError, ZeroDivisionError):
    """A divisor that NumPy refuses. manycore's own kernels raise it."""


class MatrixError(ArgumentError, LinAlgError):
    """A matrix that a function of `linalg` can't take."""


class MatrixFault(KernelError, LinAlgError):
    """The same, found by a kernel."""


def kernel_error(message: str) -> KernelError:
    """The error for a fault, whose message starts with the class that the kernel raised, if it raised one."""
    name, _, rest = message.partition(": ")
    kinds = {kind.__name__: kind for kind in (IndexFault, ValueFault, DivisionFault, MatrixFault)}
    kind = kinds.get(name.removeprefix(f"{__name__}."))
    return KernelError(message) if kind is None else kind(rest)
