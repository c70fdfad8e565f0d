"""`mc.Generator`, and the one that each device has by default."""

from __future__ import annotations

import numbers
import secrets
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from manycore import dtypes, forks
from manycore.errors import ArgumentError
from manycore.ops.random import fills
from manycore.runtime import internal as runtime
from manycore.runtime.internal import element_type, new_lock

_END = 2**64


class State(NamedTuple):
    seed: int
    position: int  # the index of the next word, as `mc.randbits` counts them


class Generator:
    """Draws arrays from the words of one seed, in order. One seed gives the same bits on every device.

    Without a seed it takes one from the operating system, and without a device it draws on the current one. Threads may
    share it: no two draws use the same words. A draw whose arguments are refused uses none. In a forked child it takes
    a new seed, unless it was given a seed or a state.
    """

    __module__ = "manycore"

    def __init__(self, seed: SupportsIndex | None = None, device: str | runtime.Device | None = None) -> None:
        self._device = None if device is None else str(runtime.device(device))  # a spec, so that it pickles
        self._lock = new_lock()
        runtime.recording.do_and_record("seed", partial(self._restart, seed))

    def _restart(self, seed: SupportsIndex | None) -> None:
        self._go_to(State(secrets.randbits(64) if seed is None else _long(seed, "a seed"), 0))
        if seed is None:
            _unseeded.add(self)

    @property
    def device(self) -> runtime.Device:
        return runtime.resolve(self._device)

    @property
    def state(self) -> State:
        """Assign it to any generator, on any device, to go on from there."""
        return self._state

    @state.setter
    def state(self, state: tuple[int, int]) -> None:
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise ArgumentError(f"a generator's state is a pair (seed, position), not {state!r}")
        checked = State(_long(state[0], "a seed"), _long(state[1], "a position"))
        runtime.recording.do_and_record("seed", partial(self._go_to, checked))

    def _go_to(self, state: State) -> None:
        with self._lock:
            self._state = state
            _unseeded.discard(self)

    def __getstate__(self) -> tuple[int, int, str | None]:
        return *self._state, self._device

    def __setstate__(self, saved: tuple[int, int, str | None]) -> None:
        self._state, self._device, self._lock = State(*saved[:2]), saved[2], new_lock()

    def __repr__(self) -> str:
        return f"<mc.Generator at {self._state}, on {self._device or 'the current device'}>"

    def random(self, shape: Any = (), dtype: Any = np.float32) -> runtime.Array:
        """Floats in [0, 1): each multiple of 2**-digits of the type is as likely as any other."""
        element = self._float_type(dtype, "random")
        if element.itemsize == 2:
            digits = 8 if dtypes.is_bfloat16(element) else 11
            return self._draw(shape, element, 4, fills.uniform16, np.uint32(2**32 - 2 ** (32 - digits)))
        if element.itemsize == 4:
            return self._draw(shape, element, 4, fills.uniform32)
        return self._draw(shape, element, 2, fills.uniform64)

    def normal(
        self, shape: Any = (), dtype: Any = np.float32, *, loc: float = 0.0, scale: float = 1.0
    ) -> runtime.Array:
        """Floats from the normal distribution with the mean `loc` and the standard deviation `scale`."""
        element = self._float_type(dtype, "normal")
        if not (isinstance(loc, numbers.Real) and isinstance(scale, numbers.Real) and scale >= 0):
            raise ArgumentError(f"`loc` must be a number and `scale` one of at least 0, not {loc!r} and {scale!r}")
        if any(isinstance(number, int) and number.bit_length() > 1023 for number in (loc, scale)):
            raise ArgumentError("`loc` and `scale` must fit in a float")
        if element.itemsize == 8:
            return self._draw(shape, element, 2, fills.normal64, np.float64(loc), np.float64(scale))
        return self._draw(shape, element, 4, fills.normal32, np.float32(loc), np.float32(scale))

    def integers(
        self,
        low: SupportsIndex,
        high: SupportsIndex | None = None,
        shape: Any = (),
        dtype: Any = np.int64,
        *,
        endpoint: bool = False,
    ) -> runtime.Array:
        """Integers in [low, high) or [0, low), each exactly as likely. `endpoint` admits the upper bound."""
        element = element_type(dtype)
        if element.kind not in "iub" or dtypes.is_bfloat16(element):
            raise ArgumentError(f"Generator.integers makes integers and bools, not {element}")
        first, end = (_whole(bound, "a bound") for bound in ((0, low) if high is None else (low, high)))
        last, interval = end if endpoint else end - 1, f"[{first}, {end}{']' if endpoint else ')'}"
        if last < first:
            raise ArgumentError(f"there is no integer in {interval}")
        least, greatest = (0, 1) if element.kind == "b" else (np.iinfo(element).min, np.iinfo(element).max)
        if first < least or last > greatest:
            raise ArgumentError(f"{interval} doesn't fit {element}, which holds [{least}, {greatest}]")
        start, most = np.uint64(first % _END), last - first
        if most < 2**32:
            threshold = np.uint32(2**32 % (most + 1))
            return self._draw(shape, element, 4, fills.integers32, start, np.uint32(most), threshold)
        mask = np.uint64(2 ** most.bit_length() - 1)
        return self._draw(shape, element, 2, fills.integers64, start, np.uint64(most), mask)

    def _float_type(self, dtype: Any, method: str) -> np.dtype[Any]:
        try:
            element = element_type(dtype)
        except ArgumentError as error:
            raise ArgumentError(f"Generator.{method} takes a shape and then a dtype: {error}") from None
        if element.kind != "f" and not dtypes.is_bfloat16(element):
            raise ArgumentError(f"Generator.{method} makes float16, bfloat16, float32 and float64, not {element}")
        if element.itemsize == 8 and not self.device.has("float64"):
            raise ArgumentError(f"{self.device} has no float64. Ask Generator.{method} for float32")
        return element

    def _draw(
        self, shape: Any, dtype: Any, per_block: int, draw: Callable[..., Any], *parameters: Any
    ) -> runtime.Array:
        out = runtime.empty(shape, dtype, device=self._device)
        return self._draw_into(out, per_block, draw, *parameters)

    def _draw_into(
        self, out: runtime.Array, per_block: int, draw: Callable[..., Any], *parameters: Any
    ) -> runtime.Array:
        def fill(flat: runtime.Array) -> None:
            seed, start = self._take(flat.size, 4 // per_block)
            fills.fill(flat, start, per_block, draw, seed, parameters)

        def fill_at_replay(state: runtime.StreamState, flat: runtime.Array) -> None:
            with runtime.stream_of(state):
                fill(flat)

        if out.size and runtime.recording.current() is None:
            fill(out.reshape(-1))
        elif out.size:  # each replay takes new words, as another call would
            runtime.issue(runtime.HostCall("draw", fill_at_replay, (), [out.reshape(-1)]), out.device._current_state())
        return out

    def _take(self, count: int, words: int) -> tuple[int, int]:
        """The seed, and the place of the first of `count` values among all those of `words` words each."""
        with self._lock:
            seed, position = self._state
            start = (position + words - 1) // words
            if (start + count) * words >= _END:
                raise ArgumentError(f"the generator at {self._state} has too few words left. Use another seed")
            self._state = State(seed, (start + count) * words)
        return seed, start


def _whole(number: Any, what: str) -> int:
    if not isinstance(number, numbers.Integral):
        raise ArgumentError(f"{what} must be an integer, not {number!r}")
    return int(number)


def _long(number: Any, what: str) -> int:
    if not -_END // 2 <= _whole(number, what) < _END:
        raise ArgumentError(f"{what} must fit 64 bits, and {number} doesn't")
    return int(number) % _END


def _reseed() -> None:
    for generator in list(_unseeded):
        generator._restart(None)


forks.register(after_in_child=_reseed)

_unseeded: weakref.WeakSet[Generator] = weakref.WeakSet()
_defaults: dict[runtime.Device, Generator] = {}
_default_seed: int | None = None
_defaults_lock = new_lock()


def default_generator(device: str | runtime.Device | None = None) -> Generator:
    """The device's own generator: always the same object."""
    place = runtime.resolve(device)
    with _defaults_lock, runtime.recording.paused():  # it is made once, and not at each replay
        if place not in _defaults:
            _defaults[place] = Generator(_default_seed, place)
        return _defaults[place]


def seed(n: SupportsIndex | None = None) -> None:
    """Restarts every device's default generator from `n`, or each from a fresh seed. It opens no device."""
    runtime.recording.do_and_record("seed", partial(_seed_defaults, n))


def _seed_defaults(n: SupportsIndex | None) -> None:
    global _default_seed
    with _defaults_lock:
        _default_seed = None if n is None else _long(n, "a seed")
        for generator in _defaults.values():
            generator._restart(_default_seed)
