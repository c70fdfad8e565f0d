"""Forward mode: each tracked block has a shadow of tangents, which every piece of work updates beside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from manycore.autodiff.calls import Derivative
from manycore.autodiff.layers import Derivation, Differentiator
from manycore.autodiff.places import Place
from manycore.autodiff.routines import Repeater
from manycore.autodiff.shadows import fitted
from manycore.autodiff.tape import pull_back
from manycore.runtime import creation
from manycore.runtime.launch import commands
from manycore.runtime.launch.derivatives.forward import forward_launch
from manycore.runtime.launch.launches import CompiledLaunch
from manycore.runtime.memory.views import View
from manycore.runtime.streams.state import StreamState


def _tangent_at(place: Place) -> Any:
    track = place.extent
    if track.tangents is None:
        track.tangents = track.new_zeros()
    return place.within(track.tangents)


class Tangents(Differentiator):
    def tangent(self, array: View) -> Any:
        return _tangent_at(self.place_of(array))

    def assign(self, array: View, tangent: Any) -> None:
        _tangent_at(self.track(array))[...] = tangent

    def launched(self, launch: CompiledLaunch, derivation: Derivation, state: StreamState) -> None:
        places = self.places(launch.written, launch.arrays, derivation.after, state.device)
        tangents = [place and _tangent_at(place) for place in places]
        derivation.forward = derivation.forward or Repeater()
        derivation.forward.run(
            lambda: commands.issue(forward_launch(launch, tangents), state), state, launch.arrays, tangents
        )

    def copied(self, target: View, source: View) -> None:
        self.assign(target, self.tangent(source))

    def overwritten(self, target: Place) -> None:
        _tangent_at(target).fill(0)

    def derived(self, derivative: Derivative, inputs: Sequence[View], results: Sequence[View]) -> None:
        tangents = [*map(self.tangent, inputs)]
        found = derivative.push(tangents) if derivative.push else _transposed(derivative, tangents, results)
        for result, tangent in zip(results, found, strict=True):
            self.assign(result, tangent)


def _transposed(derivative: Derivative, tangents: list[Any], results: Sequence[View]) -> list[Any]:
    """The results' tangents, as the pullback of the rule's own pullback."""
    cotangents = [*map(creation.zeros_like, results)]

    def pull() -> list[Any]:
        pairs = zip(derivative.pull(derivative.residuals, cotangents, [True] * len(results)), tangents, strict=True)
        return [None if found is None else fitted(found, like.shape, like.dtype) for found, like in pairs]

    return pull_back(pull, cotangents)[1](tangents, is_last=True)


def push_forward(
    function: Callable[[], list[Any]], inputs: Sequence[View], tangents: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """Runs a function as `pull_back` does. Gives the outputs and their tangents, with None for zeros."""
    with Tangents() as layer:
        with layer.passing_on():
            for array, tangent in zip(inputs, tangents, strict=True):
                layer.assign(array, tangent)
        outputs = function()
        with layer.passing_on():
            return outputs, [layer.tangent(each).copy() if layer.tracks(each) else None for each in outputs]
