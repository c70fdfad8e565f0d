"""The launch that computes tangents beside values."""

from __future__ import annotations

from collections.abc import Sequence

from manycore.compiler.passes.autodiff.activity import Activity
from manycore.compiler.passes.autodiff.forward import differentiate_forward
from manycore.runtime.launch.commands import Command
from manycore.runtime.launch.derivatives.derived import DerivedLaunch, cached
from manycore.runtime.launch.derivatives.flows import activity_of
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.views import View


def forward_launch(launch: CompiledLaunch, tangents: Sequence[View | None]) -> Command:
    """The command that runs in place of `launch`, and updates the tangents too.

    Each float array that `flow` finds tracked needs a tangent with its own layout, and they overlap as the arrays do.
    """
    activity = activity_of(launch, [tangent is not None for tangent in tangents])
    if not (shadows := shadow_arguments(activity, tangents)):
        return launch
    program = cached(launch, ("forward", activity), lambda _: differentiate_forward(activity))
    return DerivedLaunch(launch, program, shadows, "with tangents")


def shadow_arguments(activity: Activity, shadows: Sequence[View | None]) -> list[View]:
    """Those of the arrays' shadows that a derived program takes."""
    pairs = zip(activity.program.buffers, shadows, strict=False)
    found = [shadow for buffer, shadow in pairs if buffer in activity.buffers]
    given = [shadow for shadow in found if shadow is not None]
    assert len(given) == len(found), "a tracked array has no shadow"
    return given
