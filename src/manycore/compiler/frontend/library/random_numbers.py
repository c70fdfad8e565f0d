"""`mc.rand` and its kin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from manycore import lang
from manycore.compiler.frontend import conversions, kinds, operands
from manycore.compiler.frontend.context import Context
from manycore.compiler.frontend.library.registry import handles
from manycore.compiler.frontend.terms import Static, Term
from manycore.lang import philox


def _long(context: Context, term: Term, user: str) -> Term:
    """Any integer, modulo 2**64."""
    number = operands.whole(context, term, user)
    low = Static(number.value % 2**64) if isinstance(number, Static) else number
    return conversions.materialize(context, conversions.explicitly(context, low, kinds.UINT64))


def _register(name: str, convert: Callable[[Any], Any]) -> None:
    @handles(getattr(lang, name))
    def one(context: Context, seed: Term, index: Term) -> Term:
        where = _long(context, seed, f"mc.{name}'s seed"), _long(context, index, f"mc.{name}'s index")
        return context.expand(philox.one, Static(convert), *where)

    @handles(getattr(lang, f"{name}4"))
    def four(context: Context, seed: Term, block: Term) -> Term:
        where = _long(context, seed, f"mc.{name}4's seed"), _long(context, block, f"mc.{name}4's block")
        return context.expand(philox.four, Static(convert), *where)


_register("rand", philox.uniform)
_register("randn", philox.normal)
_register("randbits", philox.bits)
