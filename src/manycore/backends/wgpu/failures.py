"""Turns wgpu's errors into manycore's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import wgpu

from manycore.errors import DeviceError, Error, OutOfMemoryError


@contextmanager
def attempt(action: str, invalid: type[Error] = DeviceError) -> Iterator[None]:
    """Translates the errors of a block. `invalid` is raised for what wgpu's validation refuses."""
    try:
        yield
    except Error:
        raise
    except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
        kind = invalid if isinstance(error, wgpu.GPUValidationError) else DeviceError
        # Validation wraps some of the driver's own errors.
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "Not enough memory left" in str(error):
            kind = OutOfMemoryError
        raise kind(f"wgpu failed to {action}: {str(error).strip()}") from None
