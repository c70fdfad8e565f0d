"""Places in a kernel's source, and the text of the faults and prints that a device reports from them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# A report carries at most this many values.
MAX_REPORT_VALUES = 60


@dataclass(frozen=True)
class Position:
    file: str
    line: int
    text: str  # the whole line
    start: int  # the characters of `text` to underline
    end: int
    function: str
    caller: Position | None = None
    is_internal: bool = False  # such a line is left out of the call chain of a user's function

    def traceback(self) -> str:
        """The call chain as Python shows it, the innermost call last."""
        shown = self.text.strip()
        indent = len(self.text) - len(self.text.lstrip())
        lead = "".join(char if char == "\t" else " " for char in self.text[indent : self.start])
        carets = "^" * max(1, min(self.end, indent + len(shown)) - self.start)
        where = f'  File "{self.file}", line {self.line}' + (f", in {self.function}" if self.caller else "")
        here = f"{where}\n    {shown}\n    {lead}{carets}"
        caller = self.caller
        while caller and caller.is_internal and not self.is_internal:
            caller = caller.caller
        return f"{caller.traceback()}\n{here}" if caller else here


NOWHERE = Position("<ir>", 0, "", 0, 0, "")  # for code that has no place in a kernel's source


@dataclass(frozen=True)
class Field:
    """A number in a report. It travels as the bits of one value, or of two if complex; a 16-bit float as a float32."""

    dtype: np.dtype[Any]
    weak: bool = False  # show it as Python's own number, not as NumPy's
    template: str = "{}"  # for `str.format`, such as "{!r}" or "{:.3f}"
    is_wide: bool = False  # a Python int whose high 64 bits follow its low ones

    def render(self, words: Iterator[int]) -> str:
        def take(dtype: np.dtype[Any]) -> Any:
            return np.array([next(words) % 2**64], np.uint64).view(dtype)[0]

        if self.is_wide:
            return self.template.format(int(take(np.dtype(np.uint64))) + (int(take(self.dtype)) << 64))
        if self.dtype.kind == "c":
            part = np.dtype(f"f{self.dtype.itemsize // 2}")
            number = self.dtype.type(complex(take(part), take(part)))
        elif self.dtype.name in ("float16", "bfloat16"):
            number = self.dtype.type(take(np.dtype(np.float32)))
        else:
            number = take(self.dtype)
        return self.template.format(number.item() if self.weak else number)


@dataclass(frozen=True, eq=False)
class Site:
    """A fault's message, or all that a `print` writes, its line ending included."""

    parts: tuple[str | Field, ...]
    position: Position

    def render(self, values: Sequence[int]) -> str:
        words = iter(values)
        return "".join(part if isinstance(part, str) else part.render(words) for part in self.parts)
