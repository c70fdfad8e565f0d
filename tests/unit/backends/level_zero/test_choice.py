"""Which GPU is the default, where several back ends see the same ones."""

import pytest

from manycore import hal
from manycore._native.launch import named_devices
from manycore.runtime import discovery
from manycore.runtime.devices.backend import Backend

INTEL, AMD, NVIDIA = 0x8086, 0x1002, 0x10DE


class Driver(hal.Driver):
    def __init__(self, gpus):
        self.gpus = gpus

    def adapters(self):
        return self.gpus

    def open(self, adapter):
        raise AssertionError("choosing opens no device")


def gpu(name, vendor, integrated=False, units=8, software=False):
    limits = hal.Limits(2**30, 2**30, 1024, 64, 256, (64, 256, 256), (99, 99, 99), units)
    return hal.Adapter(name, "gpu", "P", limits, frozenset(), vendor=vendor, integrated=integrated, software=software)


IRIS, ARC, RADEON = gpu("Iris", INTEL, True), gpu("Arc", INTEL, units=6), gpu("Radeon", AMD)


@pytest.mark.parametrize(
    ("seen", "chosen", "loaded"),
    [
        ([[ARC], [gpu("Arc", INTEL, units=512)], [ARC]], "b0:0", 1),
        ([[IRIS], [IRIS], [IRIS]], "b0:0", 3),
        ([[], [IRIS], [IRIS]], "b1:0", 3),
        ([[IRIS, ARC], [ARC]], "b0:1", 1),
        ([[IRIS], [IRIS, RADEON], [RADEON]], "b1:1", 2),
        ([[IRIS], [gpu("Iris, which this driver takes for a card", INTEL)]], "b0:0", 2),
        ([[gpu("Unknown", None, True)], [gpu("Another", None)]], "b1:0", 2),
        ([[gpu("Emulated", NVIDIA, software=True)], [gpu("GeForce", NVIDIA)]], "b1:0", 2),
        ([[], [gpu("Emulated", None, software=True)]], "None", 2),
    ],
)
def test_a_card_wins_through_its_best_back_end(monkeypatch, seen, chosen, loaded):
    backends = [Backend(f"b{n}", lambda gpus=gpus: lambda: Driver(gpus)) for n, gpus in enumerate(seen)]
    monkeypatch.delenv("MANYCORE_BACKENDS", raising=False)
    monkeypatch.setattr(discovery, "every_backend", lambda: iter(backends))
    best = discovery._best_gpu()
    for device in (device for backend in backends for device in backend._devices):
        del named_devices[device]
    assert (str(best), sum(backend._searched for backend in backends)) == (chosen, loaded)
