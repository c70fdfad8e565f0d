"""Strings that hold run-time numbers, for `print` and for the messages of faults."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from manycore.compiler import ir
from manycore.compiler.frontend.core import heap
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.objects import List
from manycore.compiler.frontend.types.symbolic import UNCHANGING, Number, Static, Symbolic, Text, Tuple, is_number
from manycore.lang.subclasses import base_of

_CHARACTERS_PER_STEP = 16


def concatenate(texts: Iterable[Text | str]) -> Text:
    return Text(tuple(piece for text in texts for piece in ((text,) if isinstance(text, str) else text.pieces)))


def simplest(text: Text) -> Symbolic:
    """A constant string if `text` holds no numbers."""
    strings = [piece for piece in text.pieces if isinstance(piece, str)]
    return Static("".join(strings)) if len(strings) == len(text.pieces) else text


def show(context: Tracing, symbolic: Symbolic, conversion: str = "s", spec: str = "") -> Text:
    """`symbolic` as the f-string field `{symbolic!conversion:spec}` shows it. `conversion` may be empty."""
    context.step(len(symbolic.pieces) if isinstance(symbolic, Text) else 1)
    context.step(sum(int(width[:12]) for width in re.findall("[1-9][0-9]*", spec)) // _CHARACTERS_PER_STEP)
    if "{" in spec or "}" in spec:
        raise Refusal("a format can't be padded with braces", "Pad with another character")
    template = "{" + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "") + "}"
    if isinstance(symbolic, Number):
        _format(template, symbolic.kind.python_type(0), symbolic)
        for cls in symbolic.classes:
            if not _shows_number(cls, conversion):
                raise Refusal(
                    f"a {cls.__name__} shows itself its own way, which needs a constant", f"Show {symbolic.kind}(...)"
                )
        return Text(((symbolic, template),))
    if isinstance(symbolic, Static) and (is_number(symbolic) or isinstance(symbolic.value, UNCHANGING)):
        shown = _format(template, symbolic.value, symbolic)
        context.step(len(shown) // _CHARACTERS_PER_STEP)
        return Text((shown,))
    if isinstance(symbolic, Text) and conversion in ("", "s") and not spec:
        return symbolic
    if isinstance(symbolic, Tuple) and not spec:
        return _show_tuple(context, symbolic)
    if isinstance(symbolic, List) and not spec:
        pieces = [piece for item in heap.items(context, symbolic) for piece in (", ", show(context, item, "r"))]
        return concatenate(["[", *pieces[1:], "]"])
    raise Refusal(
        f"{symbolic.describe()} can't be shown this way", "Show numbers one by one, as print(*v) does a vector's"
    )


def _shows_number(cls: Any, conversion: str) -> bool:
    """Whether a subclass of a number is shown as its base is."""
    base = base_of(cls)
    if cls.__format__ is not base.__format__ and not conversion:
        return False
    shown = cls.__repr__ if conversion in ("r", "a") or cls.__str__ is object.__str__ else cls.__str__
    return shown is base.__repr__


def _format(template: str, value: object, symbolic: Symbolic) -> str:
    try:
        return template.format(value)
    except (TypeError, ValueError) as error:
        raise Refusal(
            f"the format {template} doesn't suit {symbolic.describe()} ({error})", "Change the format"
        ) from None


def _show_tuple(context: Tracing, symbolic: Tuple) -> Text:
    fields = getattr(symbolic.cls, "_fields", None)
    pieces: list[Text | str] = ["(" if fields is None else f"{symbolic.cls.__name__}("]
    for number, item in enumerate(symbolic.items):
        pieces += [", " * bool(number), f"{fields[number]}=" if fields else "", show(context, item, "r")]
    return concatenate([*pieces, ",)" if fields is None and len(symbolic.items) == 1 else ")"])


def report(context: Tracing, text: Text) -> tuple[ir.Site, list[ir.Value]]:
    """The site that shows `text`, and the values to report with it."""
    parts = [p if isinstance(p, str) else ir.Field(p[0].kind.dtype, p[0].kind.weak, p[1]) for p in text.pieces]
    values = [piece[0].value for piece in text.pieces if not isinstance(piece, str)]
    if sum(1 + value.type.is_complex for value in values) > ir.MAX_REPORT_VALUES:
        raise Refusal(f"a message can hold at most {ir.MAX_REPORT_VALUES} numbers", "Split it into several")
    return context.site(parts), values
