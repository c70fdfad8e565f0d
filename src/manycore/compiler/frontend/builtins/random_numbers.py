"""`mc.rand` and its kin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from manycore import lang
from manycore.compiler.frontend.builtins.registry import handles
from manycore.compiler.frontend.core import conversions, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.types import scalars
from manycore.compiler.frontend.types.symbolic import Static, Symbolic
from manycore.lang import philox


def _long(context: Tracing, symbolic: Symbolic, user: str) -> Symbolic:
    """Any integer, modulo 2**64."""
    number = operands.whole(context, symbolic, user)
    low = Static(number.value % 2**64) if isinstance(number, Static) else number
    return conversions.materialize(context, conversions.explicitly(context, low, scalars.UINT64))


def _register(name: str, convert: Callable[[Any], Any]) -> None:
    @handles(getattr(lang, name), elementwise=True)
    def one(context: Tracing, seed: Symbolic, index: Symbolic) -> Symbolic:
        where = _long(context, seed, f"mc.{name}'s seed"), _long(context, index, f"mc.{name}'s index")
        return context.expand(philox.one, Static(convert), *where)

    @handles(getattr(lang, f"{name}4"), elementwise=True)
    def four(context: Tracing, seed: Symbolic, block: Symbolic) -> Symbolic:
        where = _long(context, seed, f"mc.{name}4's seed"), _long(context, block, f"mc.{name}4's block")
        return context.expand(philox.four, Static(convert), *where)


_register("rand", philox.uniform)
_register("randn", philox.normal)
_register("randbits", philox.bits)
