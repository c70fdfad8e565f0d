"""What happens to the runtime when the process forks or ends."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from manycore import forks
from manycore._native import launch as native
from manycore._native import pool
from manycore.errors import DeviceError, Error
from manycore.runtime import callers, discovery, recording
from manycore.runtime.devices.device import Device
from manycore.runtime.streams import profiling

if TYPE_CHECKING:
    from manycore.runtime.devices.workspace import Workspace
    from manycore.runtime.graphs.foreign import ForeignRecorder
    from manycore.runtime.streams.state import StreamState


def _after_fork() -> None:
    discovery.mark_forked()
    native.profiles.clear()
    native.submissions.clear()
    for device in discovery.found_devices():
        for workspace in device._workspaces:
            for state in workspace.states:
                state.forget_parent()
        if device._forked:
            native.default_states.pop(device, None)
    native.in_flight[:] = [block for block in native.in_flight if not block.device._forked]


def _workspaces() -> list[Workspace]:
    return [each for device in discovery.found_devices() if not device._forked for each in device._workspaces]


def _states() -> list[StreamState]:
    return [state for workspace in _workspaces() for state in workspace.states]


def _finish_work() -> bool:
    """Finishes queued work, unless Ctrl-C has given it up. Shows unread errors, and tells whether it failed."""
    states, has_failed = _states(), False
    # In an interactive session the last exception is not what ends it.
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
    try:
        if is_interrupted:
            raise KeyboardInterrupt
        for state in states:
            was_broken = state.device._has_failed
            try:
                if state.given_up != state.issued:
                    state.drain_if_open()
                state.deliver_after_wait(for_others=True)
            except Exception as error:  # a handler may raise anything
                if not (was_broken and isinstance(error, DeviceError)):
                    has_failed = True
                    pool.fail_at_exit()
                    _show(error)
    except KeyboardInterrupt:
        for state in states:
            state.given_up = state.issued
        if not is_interrupted:  # Python would report success, with the work undone
            has_failed = True
            pool.fail_at_exit()
    return has_failed


def _show(error: Exception) -> None:
    name = "manycore." * isinstance(error, Error) + type(error).__name__
    lines = ["Queued work failed, and nothing waited for it:", f"{name}: {error}", *getattr(error, "__notes__", ())]
    with suppress(OSError, ValueError):  # the status still tells
        print(*lines, sep="\n", file=sys.stderr)


def _end_forked_worker() -> None:
    """Finishes the work of a forked `multiprocessing` worker, which joins its threads but runs no exit handlers."""
    module = sys.modules.get("multiprocessing")
    if module is not None and module.parent_process() is not None and module.get_start_method() != "spawn":
        threading.Thread(target=_finish_work_last, name="manycore-exit", daemon=False).start()


def _finish_work_last() -> None:
    """Finishes the work once the other threads have ended, since they may still launch and take their errors."""
    me = threading.current_thread()
    while others := [each for each in threading.enumerate() if each is not me and not each.daemon and each.is_alive()]:
        others[0].join()
    if _finish_work():
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        os._exit(1)


def _stop_other_threads() -> None:
    """Gets daemon threads out of compilers and drivers, which Python is about to unload under them."""
    Device._last_thread = threading.get_ident()
    for state in _states():
        state.disable()
    _finish_work()
    for workspace in _workspaces():
        workspace.driver.halt()
    forks.await_sections()
    callers.await_calls()
    for state in _states():
        with suppress(Error):
            state.drain_if_open()


class _Finalizer:
    """Stops other threads when Python deletes it: after all exit handlers, which may still launch and join threads.

    No frame may refer to it, or an error's traceback would keep it until other threads are gone.
    """

    is_due = False  # `multiprocessing` drops the handlers that a worker inherits, without running them

    def __del__(self) -> None:
        if self.is_due:
            with suppress(KeyboardInterrupt):
                _stop_other_threads()


def _at_exit() -> None:
    _Finalizer.is_due = True
    _finish_work()


def _print_profile(profile: profiling.Profile) -> None:
    if profile in native.profiles:  # a forked child leaves it to the parent
        print(profile.table(), file=sys.stderr)


def _join_capture(workspace: Workspace, stream: int) -> ForeignRecorder | None:
    from manycore.runtime.graphs import foreign  # late, for the sake of the time to import manycore

    return foreign.join(workspace, stream)


def install() -> None:
    recording.join = _join_capture
    forks.register(after_in_child=_after_fork)
    wanted = os.environ.get("MANYCORE_PROFILE", "").strip()
    if wanted not in ("", "0", "1"):
        raise DeviceError(f"MANYCORE_PROFILE must be 0 or 1, not {wanted!r}")
    if wanted == "1":
        atexit.register(_print_profile, profiling.profile().__enter__())
    atexit.register(id, _Finalizer())
    atexit.register(_at_exit)
    with suppress(RuntimeError):  # the main thread has ended already
        threading._register_atexit(_end_forked_worker)  # type: ignore[attr-defined]
