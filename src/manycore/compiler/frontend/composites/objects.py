"""Objects that are arguments, such as dataclasses and `self`. See `runtime.launch.objects` for how they travel."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

from manycore.compiler import signature
from manycore.compiler.bindings import MISSING, Binding, NeedsAttributes
from manycore.compiler.frontend.core import getters, operands
from manycore.compiler.frontend.core.context import Tracing
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.types.composites import Composite
from manycore.compiler.frontend.types.symbolic import Method, Static, Symbolic
from manycore.lang import packed
from manycore.lang.annotations import field_annotation


class Marked(Composite):
    """An `OwnMethod`, a `Computed` or an `Unreadable`, which is its `form`. Only its object sees it."""

    @classmethod
    def unpack(cls, packing: Any, items: tuple[Symbolic, ...], fetch: Any) -> Composite:
        return cls(packing, packing, items)


@dataclass(eq=False)
class Object(Composite):
    """`form` names its items. To read another attribute, the launch must pack it anew: see `Captures.fetched`."""

    form: tuple[str, ...]
    fetch: Any

    hint = "Use its attributes and methods"

    @classmethod
    def unpack(cls, packing: Any, items: tuple[Symbolic, ...], fetch: Any) -> Composite:
        return cls(packing.cls, packing._fields, items, fetch)

    def merges_with(self, context: Tracing, other: Symbolic) -> bool:
        if not isinstance(other, Object) or other.cls is not self.cls:
            return False
        if other.form == self.form:
            return True
        for one in (self, other):
            for name in {*self.form, *other.form}:
                one.fetch(name)
        raise NeedsAttributes

    def attribute(self, context: Tracing, name: str, owner: str) -> Symbolic:
        defined = inspect.getattr_static(self.cls, name, None)
        if type(defined) is property and isinstance(defined.fget, FunctionType):
            if self._own(context, "__getattribute__"):
                raise Refusal(f"`__getattribute__` may stand in for the property `{owner}.{name}`", "Make it a method")
            return context.inliner(
                context, context.captures.watch(context, Binding(self.cls, name, "fget")), [self], {}
            )
        item = self.items[self.form.index(name)] if name in self.form else self._fetched(context, name, owner)
        is_fallback = isinstance(item, Marked) and item.form is packed.Computed
        if is_fallback or self._is_computed(context, name, defined):
            getters.note_read(context, f"{owner}.{name}")
        if isinstance(item, Marked) and is_fallback:
            (item,) = item.items
        if not isinstance(item, Marked):
            context.captures.assume_annotated(item, partial(field_annotation, self.cls, name))
            return item
        held = operands.constant(item.items[0], "")
        if item.form is packed.OwnMethod:
            return Method(held, self)
        problem, _, hint = held.partition(". ")
        raise Refusal(f"`{owner}.{name}` can't be read: {problem}", hint or "Convert it before the launch")

    def _is_computed(self, context: Tracing, name: str, defined: object) -> bool:
        """Whether the class runs code of its own to give an attribute."""
        context.captures.watch(context, Binding(self.cls, name, "__class__"))
        context.captures.watch(context, Binding(self.cls, "__getattr__"))
        return getters.runs_code(defined) or self._own(context, "__getattribute__") is not None

    def _fetched(self, context: Tracing, name: str, owner: str) -> Symbolic:
        """Lets the translation go on, so that one attempt finds all the attributes."""
        fetched = context.captures.fetched
        if (self.fetch, name) not in fetched:
            type = signature.describe(self.fetch(name))
            fetched[self.fetch, name] = context.captures.argument(context, type, f"{owner}.{name}")
        return fetched[self.fetch, name]

    def _own(self, context: Tracing, name: str) -> FunctionType | None:
        method = context.captures.watch(context, Binding(self.cls, name))
        return method if isinstance(method, FunctionType) else None

    def special(self, context: Tracing, name: str, *others: Symbolic) -> Symbolic | None:
        if method := self._own(context, name):
            if method.__code__.co_filename == "<string>":
                raise Refusal(f"{self.cls.__name__}.{name} is generated, so it has no source", "Compare its fields")
            return context.inliner(context, method, [self, *others], {})
        hooks = (context.captures.watch(context, Binding(self.cls, hook)) for hook in ("__bool__", "__len__"))
        if name == "__bool__" and all(hook is MISSING for hook in hooks):
            return Static(True)
        return None

    def called(self, context: Tracing, arguments: Sequence[Symbolic], keywords: dict[str, Symbolic]) -> Symbolic:
        if method := self._own(context, "__call__"):
            return context.inliner(context, method, [self, *arguments], keywords)
        return super().called(context, arguments, keywords)

    def passed_to(self, context: Tracing, function: object, arguments: Sequence[Symbolic]) -> Symbolic | None:
        length = self.special(context, "__len__") if function is len and len(arguments) == 1 else None
        return length and operands.whole(context, length, "len()")

    def subscript(self, context: Tracing, index: Symbolic, name: str) -> Symbolic:
        return self.special(context, "__getitem__", index) or super().subscript(context, index, name)
