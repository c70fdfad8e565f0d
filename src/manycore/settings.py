"""Settings for the whole process. Assign to them, or set them for a block with `override`.

The environment is read when a setting is first needed. A bad value, from there or from an assignment, is a
`DeviceError`.
"""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any

from manycore.errors import DeviceError

if TYPE_CHECKING:
    from pathlib import Path  # slow to import, so the functions that need it do so

num_threads: int  # that run a kernel on the CPU
flush_denormal: bool  # inside kernels on the CPU
vendor_libraries: bool  # operators may call BLAS and the like
delegate: bool  # small calls on the CPU go to NumPy, where its result is the same
tune: bool  # kernels that have run for long on the CPU try other schedules, and keep the fastest
autotune: bool  # operators time their candidates, once for each class of shapes
deterministic: bool  # operators use only what repeats bit for bit
cache_dir: Path | None  # None if there is no disk cache
cache_size: int  # the disk cache's bound, in bytes
dump_ir: Path | bool  # the IR after each pass goes to this folder, or if True to standard error
verify_ir: bool  # the IR is verified after each pass
skip_passes: frozenset[str]
schedule: str | int | None  # forces the CPU's schedule: by its text, or a legal one drawn with this seed

MAX_THREADS = 1024
_TRUTHS = dict.fromkeys(("", "0", "false", "no", "off"), False) | dict.fromkeys(("1", "true", "yes", "on"), True)


def _whole_number(source: str, value: Any, least: int, most: int) -> int:
    with suppress(TypeError, ValueError):
        number = int(value) if isinstance(value, str) else operator.index(value)
        if least <= number <= most and not isinstance(value, bool):
            return number
    raise DeviceError(f"{source} must be a whole number from {least} to {most}, not {value!r}")


def _threads(source: str, value: Any) -> int:
    return _whole_number(source, value, 1, MAX_THREADS)


def _size(source: str, value: Any) -> int:
    return _whole_number(source, value, 0, 2**62)


def _switch(source: str, value: Any) -> bool:
    if value is not True and value is not False:
        raise DeviceError(f"{source} must be True or False, not {value!r}")
    return bool(value)


def _default_switch(variable: str) -> bool:
    text = os.environ.get(variable) or "1"
    return _switch(variable, _TRUTHS.get(text.lower(), text))


def _folder(source: str, value: Any) -> Path | None:
    from pathlib import Path

    if value is None:
        return None
    if not isinstance(value, str | os.PathLike) or value == "" or "\0" in str(value):
        raise DeviceError(f"{source} must be a folder's path, not {value!r}")
    with suppress(RuntimeError):  # it begins with a home folder that doesn't exist
        return Path(value).expanduser().absolute()
    return None


def _dump_place(source: str, value: Any) -> Path | bool:
    if isinstance(value, bool) or (isinstance(value, str) and value.lower() in _TRUTHS):
        return _TRUTHS[str(value).lower()]
    return _folder(source, value) or False


def _names(source: str, value: Any) -> frozenset[str]:
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise DeviceError(f"{source} must be names, not {value!r}")
    return frozenset(names)


def _schedule(source: str, value: Any) -> str | int | None:
    if value is None or (isinstance(value, str) and not value.strip().isdigit()):
        return (value or "").strip() or None
    return _size(source, value)


def _default_threads() -> int:
    from pathlib import Path

    for name in ("MANYCORE_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        if text := os.environ.get(name, "").strip():
            # OpenMP takes a list, with one count for each level of nesting.
            return _threads(name, text.partition(",")[0] if name == "OMP_NUM_THREADS" else text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS, *_cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")))


def _cgroup_quotas(membership: Path, root: Path) -> Iterator[int]:
    """Yields the CPU quota, in cores, of the process's control group and of each one above it."""

    def words(path: Path) -> list[str]:
        try:
            return path.read_text(errors="replace").split()
        except OSError:
            return []

    for line in words(membership):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            folder = root.joinpath(controllers, *parts[:depth])
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            numbers = [int(word) for name in names for word in words(folder / name) if word.isdigit()]
            if len(numbers) == 2 and all(numbers):
                yield math.ceil(numbers[0] / numbers[1])


def user_cache_folder() -> Path | None:
    """Where all programs keep their caches. None if the user has no home folder."""
    import platformdirs

    with suppress(RuntimeError):
        folder = platformdirs.user_cache_path()
        return folder if folder.is_absolute() else None  # older versions leave the "~"
    return None


def _default_cache_dir() -> Path | None:
    if text := os.environ.get("MANYCORE_CACHE_DIR"):
        return _folder("MANYCORE_CACHE_DIR", text)
    import platformdirs

    return user_cache_folder() and platformdirs.user_cache_path("manycore", appauthor=False)


def _default_cache_size() -> int:
    return _size("MANYCORE_CACHE_SIZE", os.environ.get("MANYCORE_CACHE_SIZE") or 256 * 2**20)


# For each setting, what checks a value and what finds the default.
_KNOWN: dict[str, tuple[Callable[[str, Any], Any], Callable[[], Any]]] = {
    "num_threads": (_threads, _default_threads),
    "flush_denormal": (_switch, lambda: False),
    "vendor_libraries": (_switch, lambda: True),
    "delegate": (_switch, lambda: _default_switch("MANYCORE_DELEGATE")),
    "tune": (_switch, lambda: _default_switch("MANYCORE_TUNE")),
    "autotune": (_switch, lambda: False),
    "deterministic": (_switch, lambda: False),
    "cache_dir": (_folder, _default_cache_dir),
    "cache_size": (_size, _default_cache_size),
    "dump_ir": (_dump_place, lambda: _dump_place("MANYCORE_DUMP_IR", os.environ.get("MANYCORE_DUMP_IR", ""))),
    "verify_ir": (_switch, lambda: _TRUTHS.get(os.environ.get("MANYCORE_VERIFY_IR", "").lower(), True)),
    "skip_passes": (_names, lambda: _names("MANYCORE_SKIP_PASSES", os.environ.get("MANYCORE_SKIP_PASSES", ""))),
    "schedule": (_schedule, lambda: _schedule("MANYCORE_SCHEDULE", os.environ.get("MANYCORE_SCHEDULE"))),
}
_values: dict[str, Any] = {}
_watchers: list[Callable[[], None]] = []


def watch(callback: Callable[[], None]) -> None:
    """Calls `callback` after each change."""
    if callback not in _watchers:
        _watchers.append(callback)


def _checked(name: str, value: Any) -> Any:
    if name not in _KNOWN:
        raise DeviceError(f"there is no setting {name!r}. The settings are {', '.join(_KNOWN)}")
    return _KNOWN[name][0](f"mc.settings.{name}", value)


def _update(values: dict[str, Any]) -> None:
    _values.update(values)
    for callback in _watchers:
        callback()


@contextmanager
def override(**values: Any) -> Iterator[None]:
    """Sets settings for a block, in every thread, and then puts their old values back."""
    wanted = {name: _checked(name, value) for name, value in values.items()}
    before = {name: _values[name] for name in wanted if name in _values}
    try:
        _update(wanted)
        yield
    finally:
        for name in wanted.keys() - before.keys():
            _values.pop(name, None)
        _update(before)


class _Settings(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _KNOWN:
            raise AttributeError(f"there is no setting {name!r}. The settings are {', '.join(_KNOWN)}")
        if name not in _values:
            _values[name] = _KNOWN[name][1]()
        return _values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            _update({name: _checked(name, value)})

    def __dir__(self) -> list[str]:
        return [*_KNOWN, "override"]


sys.modules[__name__].__class__ = _Settings
