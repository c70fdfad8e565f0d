"""The base of the symbolic values that carry their own meaning: objects, times and labelled arrays."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.symbolic import ArrayView, Iteration, Symbolic, with_article

if TYPE_CHECKING:
    from manycore.compiler.frontend.core.context import Tracing


@dataclass(eq=False)
class Composite(Symbolic):
    """A value that is made of `items`, which merge as a tuple's do. `form` is all else that is known of it.

    The front end asks it what each operation means. What a subclass in `composites` doesn't answer is refused.
    """

    cls: type  # in Python
    form: Hashable
    items: tuple[Symbolic, ...]

    hint: ClassVar[str]  # for what it can't do
    by_packing: ClassVar[dict[type, type[Composite]]] = {}  # the subclass for each base in `lang.packed`

    @classmethod
    def unpack(cls, packing: Any, items: tuple[Symbolic, ...], fetch: Any) -> Composite:
        """The argument that came as an instance of `packing`."""
        raise NotImplementedError

    def describe(self) -> str:
        return with_article(self.cls.__name__)

    def refusal(self, action: str) -> Refusal:
        return Refusal(f"a kernel can't {action} {self.describe()}", self.hint)

    def merges_with(self, context: Tracing, other: Symbolic) -> bool:
        return isinstance(other, Composite) and (self.cls, self.form) == (other.cls, other.form)

    def attribute(self, context: Tracing, name: str, owner: str) -> Symbolic:
        raise self.refusal(f"use `.{name}` of")

    def special(self, context: Tracing, name: str, *others: Symbolic) -> Symbolic | None:
        """The result of a special method such as `__add__`, or None if there is none for these operands."""
        return None

    def called(self, context: Tracing, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]) -> Symbolic:
        raise self.refusal("call")

    def passed_to(self, context: Tracing, function: object, arguments: Sequence[Symbolic]) -> Symbolic | None:
        """The result of a library's function, or None to leave the call to its handler."""
        return None

    def subscript(self, context: Tracing, index: Symbolic, name: str) -> Symbolic:
        raise self.refusal("index")

    def place(self, context: Tracing, index: Symbolic, name: str) -> ArrayView | Composite:
        """What a store is aimed at: an `ArrayView`, or a composite that has `load` and `store`."""
        raise self.refusal("assign to the items of")

    def load(self, context: Tracing) -> Symbolic:
        """What a place holds now."""
        raise NotImplementedError

    def store(self, context: Tracing, symbolic: Symbolic) -> None:
        raise NotImplementedError

    def iterate(self, context: Tracing) -> Iteration:
        raise self.refusal("iterate over")


def unpacked(packing: type, items: tuple[Symbolic, ...], fetch: object = None) -> Composite:
    base = next(base for base in packing.__mro__ if base in Composite.by_packing)
    return Composite.by_packing[base].unpack(packing, items, fetch)
