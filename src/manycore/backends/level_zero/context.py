"""The driver's context on one device, and its memory."""

from __future__ import annotations

from ctypes import byref

from manycore import hal
from manycore.backends.level_zero import api
from manycore.backends.level_zero.calls import create, destroy, loader, log
from manycore.backends.level_zero.discovery import ALIGNMENT
from manycore.errors import DeviceError, OutOfMemoryError


class ZeContext:
    def __init__(self, adapter: hal.Adapter) -> None:
        self.ze = loader()
        self.device: int = adapter.native
        self.handle = create(self.ze.zeContextCreate, adapter.platform_native, byref(api.ContextDesc()))

    def allocate(self, size: int, kind: hal.MemoryKind) -> int:
        ze, on_device, on_host = self.ze, byref(api.DeviceAllocDesc()), byref(api.HostAllocDesc())
        if kind == "pinned":
            return create(ze.zeMemAllocHost, self.handle, on_host, size, ALIGNMENT)
        if kind == "unified":
            return create(ze.zeMemAllocShared, self.handle, on_device, on_host, size, ALIGNMENT, self.device)
        address = create(ze.zeMemAllocDevice, self.handle, on_device, size, ALIGNMENT, self.device)
        try:  # a full GPU should say so now, while the pool can still make room
            ze.zeContextMakeMemoryResident(self.handle, self.device, address, size)
        except OutOfMemoryError:
            self.free(address)
            raise
        except DeviceError as error:  # a launch makes its arguments resident anyway
            log.debug("%s", error)
        return address

    def free(self, address: int) -> None:
        destroy(self.ze.zeMemFree, self.handle, address)

    def close(self) -> None:
        destroy(self.ze.zeContextDestroy, self.handle)
