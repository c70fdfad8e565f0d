"""What a translation takes for granted, and whether that still holds."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from manycore.compiler.bindings import Binding, Translation, referents, weakly
from manycore.compiler.signature import (
    ArgumentType,
    ArrayType,
    ConstantType,
    TupleType,
    constant_key,
    describe,
    without_values,
)
from manycore.errors import LaunchError


def leaves(types: Sequence[ArgumentType]) -> Iterator[ArgumentType]:
    for type in types:
        yield from leaves(type.items) if isinstance(type, TupleType) else [type]


class Premises:
    """It holds the user's objects weakly. Once one has gone, `live` is set to false and `on_loss` is called."""

    live: bool

    def __init__(
        self, arguments: Sequence[ArgumentType], translation: Translation, on_loss: Callable[[], None]
    ) -> None:
        self._folds = translation.folds  # since bindings hold them weakly
        self.hidden = [(binding, without_values(type)) for binding, type in translation.hidden]
        self.constants = [(binding, weakly(value), constant_key(value)) for binding, value in translation.constants]
        types = [*arguments, *(type for _, type in translation.hidden)]
        self.arrays = [leaf for leaf in leaves(types) if isinstance(leaf, ArrayType)]
        written = translation.program.written
        self.written = [buffer in written for buffer in translation.program.buffers[: len(self.arrays)]]
        self._depend_on(types, on_loss)

    def _depend_on(self, types: Sequence[ArgumentType], on_loss: Callable[[], None]) -> None:
        own = weakref.ref(self)

        def end(_: object) -> None:
            if (premises := own()) is not None:
                premises.live = False
                on_loss()

        values = tuple(leaf.value for leaf in leaves(types) if isinstance(leaf, ConstantType))
        held = (weakly(values), *((binding.holder, value) for binding, value, _ in self.constants))
        self._owners = [weakref.ref(owner, end) for owner in {id(each): each for each in referents(held)}.values()]

    def changed(self) -> list[Binding]:
        """The constants that no longer hold their values."""
        found = []
        for binding, value, key in self.constants:
            now = binding.read()
            if now is not value and constant_key(now) != key:
                found.append(binding)
        return found

    def hidden_values(self) -> tuple[Any, ...] | None:
        """Reads the hidden arguments. None if one of them is no longer of the type that was compiled for."""
        values = tuple(binding.read() for binding, _ in self.hidden)
        try:
            fits = all(describe(value) == type for value, (_, type) in zip(values, self.hidden, strict=True))
        except LaunchError:
            return None
        return values if fits else None
