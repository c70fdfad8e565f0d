"""The base of the callables whose warm calls are traces: the operators, and users' vectorized functions."""

from __future__ import annotations

from typing import Any

from manycore._native.launch import OperatorBase
from manycore.runtime import recording
from manycore.runtime.dynamo import untraced
from manycore.runtime.traces import tracing

MAX_TRACES = 256  # for each callable
_MISSES_PER_TRACE = 16  # once it has that many, since tracing costs several calls


class Traced(OperatorBase):
    """Calling it runs a trace that fits the arguments, or else `_dispatch`."""

    _changes = _misses = 0

    def _dispatch(self, /, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def _is_traceable(self) -> bool:
        return True

    def forget(self) -> None:
        """Drops the traces."""
        self._changes += 1
        self._traces.clear()

    @untraced
    def _run(self, /, *args: Any, **keywords: Any) -> Any:
        """A call that the native path has left to Python."""
        if watcher := recording.watcher():
            return watcher.call(self, args, keywords)
        return self._dispatch(*args, **keywords)

    @untraced
    def _run_and_trace(self, /, *args: Any, **keywords: Any) -> Any:
        """A call that fits no trace."""
        result, changes = self._dispatch(*args, **keywords), self._changes
        self._misses += 1
        if self._is_traceable() and (len(self._traces) < MAX_TRACES or self._misses % _MISSES_PER_TRACE == 0):
            with recording.paused():
                trace = tracing.trace(self._dispatch, args, keywords)
            if trace is not None and changes == self._changes:
                self._traces[:] = [trace, *self._traces[: MAX_TRACES - 1]]
        return result
