"""Signatures such as "(m,n),(n)->(m)", which name the core axes: those that a function takes and gives whole."""

from __future__ import annotations

import re
from typing import NamedTuple

from manycore.errors import CompileError

Names = tuple[str, ...]

_NAME = r"(?:[^\W\d]\w*|[0-9]+)"
_ARRAY = rf"\((?:{_NAME}(?:,{_NAME})*,?)?\)"
_ARRAYS = rf"{_ARRAY}(?:,{_ARRAY})*"


class CoreAxes(NamedTuple):
    """A name that is a number stands for that length."""

    operands: tuple[Names, ...]
    results: tuple[Names, ...]


def parse(signature: object) -> CoreAxes:
    text = "".join(signature.split()) if isinstance(signature, str) else ""
    if not re.fullmatch(f"{_ARRAYS}->{_ARRAYS}", text):
        raise CompileError(
            f'the `signature` of @mc.vectorize must be like "(m,n),(n)->(m)" or "(3),()->(),(3)", not {signature!r}'
        )
    operands, results = (re.findall(r"\((.*?)\)", side) for side in text.split("->"))
    return CoreAxes(*(tuple(tuple(re.findall(r"\w+", array)) for array in side) for side in (operands, results)))


def match(names: Names, shape: tuple[int, ...], lengths: dict[str, int]) -> bool:
    """Whether the last axes of `shape` have the lengths that their names have so far. Adds those of new names."""
    if len(shape) < len(names):
        return False
    pairs = zip(names, shape[len(shape) - len(names) :], strict=True)
    return all(lengths.setdefault(name, int(name) if name.isdigit() else length) == length for name, length in pairs)
