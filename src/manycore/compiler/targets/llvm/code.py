"""Writes one function of LLVM IR as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}\n!2 = !{i32 1}\n'
NONTEMPORAL = ", !nontemporal !2"


class LlvmFunction:
    """One function in the making. Its variables are stack slots, which LLVM turns into registers."""

    def __init__(self) -> None:
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.known: dict[object, str] = {}  # what has been computed on every path to here
        self._names = 0
        self._open = True

    def function(self, head: str, vector_bits: int) -> str:
        attributes = f'nounwind "prefer-vector-width"="{vector_bits}" "min-legal-vector-width"="{vector_bits}"'
        attributes += ' "reciprocal-estimates"="none"'  # see `roots`
        return "\n".join([f"define {head} {attributes} {{", *self.entry, *self.lines, "  ret void", "}"])

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, text: str) -> None:
        if not self._open:
            self.place(self.name("unreached"))
        self.lines.append(f"  {text}")

    def value(self, text: str) -> str:
        name = self.name("%v")
        self.do(f"{name} = {text}")
        return name

    def pure(self, text: str) -> str:
        if text not in self.known:
            self.known[text] = self.value(text)
        return self.known[text]

    def intrinsic(self, name: str, result: str, *arguments: tuple[str, str], flags: str = "") -> str:
        """The text of a call."""
        self.declarations[f"declare {result} @llvm.{name}({', '.join(type for type, _ in arguments)})"] = None
        return f"call {flags}{result} @llvm.{name}({', '.join(f'{type} {value}' for type, value in arguments)})"

    def slot(self, type: str, align: int = 0) -> str:
        name = self.name("%slot")
        self.entry.append(f"  {name} = alloca {type}" + (f", align {align}" if align else ""))
        return name

    def get(self, slot: str, type: str) -> str:
        return self.value(f"load {type}, ptr {slot}")

    def set(self, slot: str, type: str, value: str) -> None:
        self.do(f"store {type} {value}, ptr {slot}")

    def place(self, label: str) -> None:
        self.jump(label)
        self.lines.append(f"{label}:")
        self._open = True

    def end(self, text: str) -> None:
        if self._open:
            self.lines.append(f"  {text}")
        self._open = False

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def branch(self, condition: str, yes: str, no: str, likely: bool | None = None) -> None:
        self.end(f"br i1 {condition}, label %{yes}, label %{no}{_WEIGHTS[likely]}")

    def leave_unless(self, condition: str, label: str, likely: bool | None = None) -> None:
        onward = self.name("on")
        self.branch(condition, onward, label, likely)
        self.place(onward)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forgets afterwards what is computed inside, for code that some paths skip."""
        size = len(self.known)
        yield
        while len(self.known) > size:
            self.known.popitem()

    @contextmanager
    def when(self, condition: str, likely: bool | None = None) -> Iterator[None]:
        after = self.name("after")
        self.leave_unless(condition, after, likely)
        with self.scope():
            yield
        self.place(after)

    def either(self, condition: str, yes: Callable[[], object], no: Callable[[], object], likely: bool | None) -> None:
        other, after = self.name("else"), self.name("after")
        self.leave_unless(condition, other, likely)
        with self.scope():
            yes()
        self.jump(after)
        self.place(other)
        with self.scope():
            no()
        self.place(after)

    def choose(self, condition: str, type: str, likely: Callable[[], str], unlikely: Callable[[], str]) -> str:
        return self.choose_all(condition, type, 1, lambda: [likely()], lambda: [unlikely()])[0]

    def choose_all(self, condition: str, type: str, count: int, *arms: Callable[[], Sequence[str]]) -> list[str]:
        """Emits a branch that gives several values. The likely arm comes first."""
        slots = [self.slot(type) for _ in range(count)]

        def take(direction: int) -> None:
            for slot, value in zip(slots, arms[direction](), strict=True):
                self.set(slot, type, value)

        self.either(condition, lambda: take(0), lambda: take(1), True)
        return [self.get(slot, type) for slot in slots]

    @contextmanager
    def count(self, start: str, stop: str, step: int = 1) -> Iterator[str]:
        """A loop over i64 values that runs at least once."""
        if start == "0" and stop == str(step):
            with self.scope():
                yield start
            return
        slot, top, after = self.slot("i64"), self.name("iteration"), self.name("after")
        self.set(slot, "i64", start)
        self.place(top)
        with self.scope():
            position = self.get(slot, "i64")
            yield position
            following = self.value(f"add nsw i64 {position}, {step}")
            self.set(slot, "i64", following)
            self.branch(self.value(f"icmp slt i64 {following}, {stop}"), top, after)
        self.place(after)
