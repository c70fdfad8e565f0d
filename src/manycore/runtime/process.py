"""What happens to the runtime when the process forks or ends."""

from __future__ import annotations

import atexit
import os
import sys

from manycore._native import launch as native
from manycore.errors import DeviceError, Error
from manycore.runtime import discovery, profiling


def _after_fork() -> None:
    discovery.mark_forked()
    native.profiles.clear()
    for device in discovery.found_devices():
        for workspace in device._workspaces:
            for lane in workspace.lanes:
                lane.forget_parent()
        if device._forked:
            native.default_lanes.pop(device, None)
    native.in_flight[:] = [block for block in native.in_flight if not block.device._forked]


def _at_exit() -> None:
    """Finishes queued work, and shows the errors that nobody has asked for."""
    workspaces = [each for device in discovery.found_devices() if not device._forked for each in device._workspaces]
    for lane in [lane for workspace in workspaces for lane in workspace.lanes]:
        try:
            lane.drain_if_open()
            lane.deliver()
        except Error as error:
            text = "\n".join([f"manycore.{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
            print(f"Queued work failed, and nothing waited for it:\n{text}", file=sys.stderr)


def _print_profile(profile: profiling.Profile) -> None:
    if profile in native.profiles:  # a forked child leaves it to the parent
        print(profile.table(), file=sys.stderr)


def install() -> None:
    os.register_at_fork(after_in_child=_after_fork)
    wanted = os.environ.get("MANYCORE_PROFILE", "").strip()
    if wanted not in ("", "0", "1"):
        raise DeviceError(f"MANYCORE_PROFILE must be 0 or 1, not {wanted!r}")
    if wanted == "1":
        atexit.register(_print_profile, profiling.profile().__enter__())
    atexit.register(_at_exit)
