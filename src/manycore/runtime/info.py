"""`mc.info()`: the back ends, the devices and the libraries that are here."""

from __future__ import annotations

import ctypes.util
import dataclasses
import platform
import sys
from pathlib import Path
from typing import Any

import numpy as np

from manycore import settings
from manycore.runtime import cache, discovery
from manycore.runtime.devices.device import Device
from manycore.version import VERSION

# What the files of each library are called, between "lib" and the suffix.
_LIBRARIES = {
    "BLAS": ("openblas", "scipy_openblas64_", "scipy_openblas", "blis", "blas", "mkl_rt"),
    "LAPACK": ("lapack", "openblas", "scipy_openblas64_", "scipy_openblas", "mkl_rt"),
    "MKL": ("mkl_rt",),
    "oneDNN": ("dnnl",),
    "OpenMP": ("gomp", "omp", "iomp5"),
    "MAGMA": ("magma",),
    "cuBLAS": ("cublas",),
    "cuDNN": ("cudnn",),
}


class Info(dict[str, Any]):
    """Plain data, as `manycore info --json` prints it. As a string it is the text of `manycore info`."""

    def __str__(self) -> str:
        lines = [f"manycore {self['version']}, Python {self['python']}, NumPy {self['numpy']}", "", "Back ends"]
        lines += [f"  {each['name']:11}{each['reason'] or 'available'}" for each in self["backends"]]
        lines += ["", "Devices"]
        for device in self["devices"]:
            limits = device["limits"]
            kind = device["kind"] + ", software" * device["software"]
            default = ", the default" * (device["spec"] == self["default_device"])
            lines += [
                f"  {device['spec']:11}{device['name']} ({kind}{default})",
                f"{'':13}platform: {device['platform']}",
                f"{'':13}{limits['memory'] / 2**30:.1f} GiB, compute units: {limits['compute_units']}, groups of up to "
                f"{limits['group_items']} work-items with {limits['shared_memory'] // 1024} KiB of shared memory",
                f"{'':13}features: {' '.join(device['features'])}",
                f"{'':13}native programs: {' '.join(device['languages']) or 'none'}",
            ]
        lines += ["", "Libraries", *(f"  {name:11}{path or 'not found'}" for name, path in self["libraries"].items())]
        stored = self["cache"]
        lines += ["", f"Threads: {self['num_threads']}"]
        lines += [
            f"Cache: {stored['entries']} entries, {stored['bytes']:,} bytes, in {stored['folder'] or 'no folder'}"
        ]
        return "\n".join(lines)

    __repr__ = __str__


def _describe(device: Device) -> dict[str, Any]:
    limits = dataclasses.asdict(device.limits)
    return {
        "spec": str(device),
        "name": device.name,
        "kind": device.kind,
        "software": device.software,
        "backend": device.backend,
        "platform": device.platform.name,
        "features": sorted(device.features),
        "languages": sorted(device.languages),
        "limits": {name: list(value) if isinstance(value, tuple) else value for name, value in limits.items()},
    }


def _libraries() -> dict[str, str | None]:
    """Looks in Python's environment and then the system, and loads nothing."""
    packages = Path(np.__file__).parent.parent
    patterns = ("numpy.libs/lib*", "numpy/.dylibs/lib*", "nvidia/*/lib/lib*", "torch/lib/lib*")
    files = [*(file for pattern in patterns for file in packages.glob(pattern)), *Path(sys.prefix).glob("lib/lib*")]
    shared = [file for file in sorted(files) if {".so", ".dylib"} & set(file.suffixes)]
    # Wheels put a hash after a hyphen.
    near = {file.name.removeprefix("lib").replace("-", ".").partition(".")[0]: str(file) for file in shared}
    return {
        library: next((near[name] for name in names if name in near), None)
        or next(filter(None, map(ctypes.util.find_library, names)), None)
        for library, names in _LIBRARIES.items()
    }


def info() -> Info:
    """Describes the back ends, the devices and the libraries that are here. It opens no device."""
    stored, folder = cache.info(), settings.cache_dir
    return Info(
        version=VERSION,
        python=platform.python_version(),
        numpy=np.__version__,
        backends=[
            {"name": each.name, "available": each.available, "reason": each.reason} for each in discovery.backends()
        ],
        devices=[_describe(device) for device in discovery.devices()],
        default_device=str(discovery.default_device()),
        libraries=_libraries(),
        num_threads=settings.num_threads,
        cache={"folder": folder and str(folder), "entries": stored.entries, "bytes": stored.bytes},
    )
