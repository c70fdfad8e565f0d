"""Strings that hold run-time numbers, for `print` and for the messages of faults."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from manycore.compiler import ir
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import UNCHANGING, Number, Static, Symbolic, Text, Tuple, is_number
from manycore.lang.subclasses import base_of

_CHARACTERS_PER_STEP = 16


def concatenate(texts: Iterable[Text | str]) -> Text:
    return Text(tuple(piece for text in texts for piece in ((text,) if isinstance(text, str) else text.pieces)))


def simplest(text: Text) -> Symbolic:
    """A constant string if `text` holds no numbers."""
    strings = [piece for piece in text.pieces if isinstance(piece, str)]
    return Static("".join(strings)) if len(strings) == len(text.pieces) else text


def show(context: Tracing, term: Symbolic, conversion: str = "s", spec: str = "") -> Text:
    """`term` as the f-string field `{term!conversion:spec}` shows it. `conversion` may be empty."""
    context.step(len(term.pieces) if isinstance(term, Text) else 1)
    context.step(sum(int(width[:12]) for width in re.findall("[1-9][0-9]*", spec)) // _CHARACTERS_PER_STEP)
    if "{" in spec or "}" in spec:
        raise Refusal("a format can't be padded with braces", "Pad with another character")
    template = "{" + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "") + "}"
    if isinstance(term, Number):
        _format(template, term.kind.python_type(0), term)
        for cls in term.classes:
            if not _shows_number(cls, conversion):
                raise Refusal(
                    f"a {cls.__name__} shows itself its own way, which needs a constant", f"Show {term.kind}(...)"
                )
        return Text(((term, template),))
    if isinstance(term, Static) and (is_number(term) or isinstance(term.value, UNCHANGING)):
        shown = _format(template, term.value, term)
        context.step(len(shown) // _CHARACTERS_PER_STEP)
        return Text((shown,))
    if isinstance(term, Text) and conversion in ("", "s") and not spec:
        return term
    if isinstance(term, Tuple) and not spec:
        return _show_tuple(context, term)
    raise Refusal(f"{term.describe()} can't be shown this way", "Show numbers one by one, as print(*v) does a vector's")


def _shows_number(cls: Any, conversion: str) -> bool:
    """Whether a subclass of a number is shown as its base is."""
    base = base_of(cls)
    if cls.__format__ is not base.__format__ and not conversion:
        return False
    shown = cls.__repr__ if conversion in ("r", "a") or cls.__str__ is object.__str__ else cls.__str__
    return shown is base.__repr__


def _format(template: str, value: object, term: Symbolic) -> str:
    try:
        return template.format(value)
    except (TypeError, ValueError) as error:
        raise Refusal(f"the format {template} doesn't suit {term.describe()} ({error})", "Change the format") from None


def _show_tuple(context: Tracing, term: Tuple) -> Text:
    fields = getattr(term.cls, "_fields", None)
    pieces: list[Text | str] = ["(" if fields is None else f"{term.cls.__name__}("]
    for number, item in enumerate(term.items):
        pieces += [", " * bool(number), f"{fields[number]}=" if fields else "", show(context, item, "r")]
    return concatenate([*pieces, ",)" if fields is None and len(term.items) == 1 else ")"])


def report(context: Tracing, text: Text) -> tuple[ir.Site, list[ir.Value]]:
    """The site that shows `text`, and the values to report with it."""
    parts = [p if isinstance(p, str) else ir.Field(p[0].kind.dtype, p[0].kind.weak, p[1]) for p in text.pieces]
    values = [piece[0].value for piece in text.pieces if not isinstance(piece, str)]
    if sum(1 + value.type.is_complex for value in values) > ir.MAX_REPORT_VALUES:
        raise Refusal(f"a message can hold at most {ir.MAX_REPORT_VALUES} numbers", "Split it into several")
    return context.site(parts), values
