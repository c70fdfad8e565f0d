"""AMD GPUs, through AMD's Python bindings and hiprtc. Importing this package loads neither."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from manycore import hal
from manycore.errors import DeviceError

if TYPE_CHECKING:
    from manycore.compiler.ir import Program

_USUAL_TARGET = "gfx942"


@contextmanager
def _importing() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        hint = "install them with `pip install rocm-bindings-hip msgpack`"
        raise DeviceError(f"HIP's Python packages are missing ({error}): {hint}") from error


class HipDriver(hal.Driver):
    def adapters(self) -> list[hal.Adapter]:
        with _importing():
            from manycore.backends.hip import discovery
        return discovery.adapters()

    def open(self, adapter: hal.Adapter) -> hal.Device:
        with _importing():
            from manycore.backends.hip.device import HipDevice
        return HipDevice(adapter)


def driver() -> hal.Driver:
    return HipDriver()


def inspect(program: Program, target: str) -> tuple[str, bytes, list[str]]:
    """The HIP source and the code object for a target such as "hip:gfx1100". Plain "hip" is gfx942."""
    with _importing():
        from manycore.backends.hip import kernels
    architecture = _USUAL_TARGET if target == "hip" else target.removeprefix("hip:")
    source, _, binary = kernels.build(program, architecture, target)
    return source, binary, []
